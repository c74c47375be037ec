"""crdwatch's configuration kind."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from holdfast_common import ControllerManagerConfiguration, Duration, WatchedResource
from holdfast_common.config.fields import PositiveDuration
from holdfast_common.config.manager import FieldPath
from holdfast_common.kube.objects import API_WATCHES


class CRDWatchConfiguration(ControllerManagerConfiguration):
    default_resources: ClassVar[Mapping[str, WatchedResource]] = {
        "apiwatches": WatchedResource(resources="apiwatches", api_version=API_WATCHES.api_version)
    }

    debounce: Duration = 2.0
    """How long CRD changes must pause before a check."""
    max_debounce: Duration = 10.0
    """The longest that an unbroken stream of changes can put a check off."""
    recheck_interval: PositiveDuration = 5.0
    """The time between checks until the result has settled."""
    stable_checks: Annotated[int, Field(ge=1)] = 3
    """How many equal results in a row count as settled."""
    max_error_streak: Annotated[int, Field(ge=1)] = 6
    """How many errors in a row ask for the reload anyway."""
    restart_workloads: bool = True
    """Whether to watch workloads at all, in order to roll the annotated ones."""
    restart_cooldown: Duration = 60.0
    """The shortest time between two restarts of one workload."""

    def conflicts(self) -> Iterator[tuple[list[FieldPath], str]]:
        yield from super().conflicts()
        if "max_debounce" in self.model_fields_set and self.max_debounce < self.debounce:
            yield [("maxDebounce",)], "must not be shorter than debounce"
