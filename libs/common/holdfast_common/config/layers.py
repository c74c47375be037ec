"""One source's settings, each with a note of where it came from."""

from typing import Any, NamedTuple

from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource

from holdfast_common.config.manager import FieldPath


class Origin(NamedTuple):
    #: `file:line`, a variable or a flag.
    place: str
    #: The setting's name as the user spelled it.
    spelling: str


class Layer(PydanticBaseSettingsSource):
    def __init__(self, settings_cls: type[BaseSettings]) -> None:
        super().__init__(settings_cls)
        self.values: dict[str, Any] = {}
        self.origins: dict[FieldPath, Origin] = {}
        self.notices: list[str] = []

    def put(self, path: tuple[str, ...], value: Any, origin: Origin) -> None:
        section = self.values
        for step in path[:-1]:
            section = section.setdefault(step, {})
        section[path[-1]] = value
        self.origins[path] = origin

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        name = field.alias or field_name
        return self.values.get(name), name, False

    def __call__(self) -> dict[str, Any]:
        return self.values
