"""One source's settings, each with a note of where it came from."""

from typing import Any, NamedTuple

from holdfast_common.config.manager import FieldPath


class Origin(NamedTuple):
    """Where a setting was given."""

    #: `file:line`, a variable or a flag.
    place: str
    #: The setting's name as the user spelled it.
    spelling: str


class Layer:
    """The settings from one source: the flags, the environment or the file."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.origins: dict[FieldPath, Origin] = {}
        self.notices: list[str] = []

    def put(self, path: tuple[str, ...], value: Any, origin: Origin) -> None:
        section = self.values
        for step in path[:-1]:
            section = section.setdefault(step, {})
        section[path[-1]] = value
        self.origins[path] = origin
