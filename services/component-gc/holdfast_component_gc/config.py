"""component-gc's configuration kind."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from holdfast_common import Duration, WatchedResource
from holdfast_common.protection.settings import ProtectionConfiguration

SOLAR = "solar.opendefense.cloud/v1alpha1"


class ComponentGCConfiguration(ProtectionConfiguration):
    default_resources: ClassVar[Mapping[str, WatchedResource]] = {
        plural: WatchedResource(resources=plural, api_version=SOLAR)
        for plural in ("components", "componentversions")
    }

    inspected: ClassVar[Sequence[str]] = (
        *ProtectionConfiguration.inspected,
        *("gracePeriod", "maxCollectionsPerMinute"),
    )

    grace_period: Duration = 0.0
    """How long a Component must stay without a live version before it is collected."""
    sweep_delay: Duration = 30.0
    """How long Components that are found without a version wait for a restore to bring some."""
    max_collections_per_minute: Annotated[int, Field(ge=0)] = 0
    """The most Components to collect in any minute; 0 for no limit."""
