"""recycle-bin's configuration kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from pydantic import Field

from holdfast_common import ControllerManagerConfiguration, Duration, WatchedResource
from holdfast_common.config.fields import PositiveDuration
from holdfast_common.config.manager import FieldPath
from holdfast_common.config.sizes import Size

_DAY = 86400.0
_SMALLEST = 1 << 20


class RecycleBinConfiguration(ControllerManagerConfiguration):
    default_resources: ClassVar[Mapping[str, WatchedResource]] = {
        name: WatchedResource(resources=name, api_version="v1")
        for name in ("persistentvolumeclaims", "persistentvolumes")
    }

    inspected: ClassVar[Sequence[str]] = (*ControllerManagerConfiguration.inspected, "retention")

    retention: PositiveDuration = 7 * _DAY
    """How long a record is kept."""
    max_size: Size = 100 << 20
    """The most that all records may take, compressed."""
    volume_retention: Duration = 3 * _DAY
    """How long a deleted claim's volume is kept; 0 to leave claims and volumes alone."""
    ignore: list[str] = Field([])
    """Further resources not to record, such as widgets.example.com or *.example.com."""
    serve_webhook: bool = False
    """Whether to serve the webhook that learns who asks for a deletion. It needs certDir."""

    def conflicts(self) -> Iterator[tuple[list[FieldPath], str]]:
        yield from super().conflicts()
        if self.max_size < _SMALLEST:
            yield [("maxSize",)], "must be at least 1Mi; a bare number counts bytes"
