"""The configuration file, in either of its two spellings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from holdfast_common.config import shape
from holdfast_common.config.document import Document, read_document
from holdfast_common.config.errors import ConfigError, suggestion
from holdfast_common.config.layers import Layer, Origin
from holdfast_common.config.manager import API_VERSION, ControllerManagerConfiguration, FieldPath

#: What controller-runtime shipped, and what its proposal calls the same setting.
SHIPPED_NAMES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("cacheNamespace",): ("namespace",),
    ("metrics", "bindAddress"): ("metricsBindAddress",),
    ("webhook", "port"): ("port",),
    ("webhook", "host"): ("host",),
    ("webhook", "certDir"): ("certDir",),
}
_HEADER = ("apiVersion", "kind", "metadata")

ConfigType = type[ControllerManagerConfiguration]


def file_layer(config_type: ConfigType, path: Path) -> Layer:
    document = read_document(path)
    if not isinstance(document.value, dict):
        raise ConfigError(
            f"{path}: expected a mapping that starts with "
            f"apiVersion: {API_VERSION} and kind: {config_type.__name__}"
        )
    reader = _Reader(config_type, path, document)
    reader.read()
    if reader.problems:
        raise ConfigError("\n".join(reader.problems))
    return reader.layer


class _Reader:
    def __init__(self, config_type: ConfigType, path: Path, document: Document) -> None:
        self.layer = Layer()
        self.problems: list[str] = []
        self._service_type = config_type
        self._path = path
        self._document = document
        self._file_type = self._declared_type()
        self._names = {
            setting: setting for setting in shape.settings(self._file_type)
        } | SHIPPED_NAMES

    def read(self) -> None:
        for name, value in self._document.value.items():
            if name == "spec":
                self._take((), ("spec",), value)
            elif name not in _HEADER:
                self._take((name,), (name,), value)

    def _declared_type(self) -> ConfigType:
        api_version, kind = (self._document.value.get(name) for name in ("apiVersion", "kind"))
        ours = {
            config_type.__name__: config_type
            for config_type in (self._service_type, ControllerManagerConfiguration)
        }
        for name, example in (("apiVersion", API_VERSION), ("kind", self._service_type.__name__)):
            if not isinstance(self._document.value.get(name), str):
                raise ConfigError(f"{self._path}: {name} is missing; add {name}: {example}")
        if "holdfast" in api_version and api_version != API_VERSION:
            raise ConfigError(self._problem(("apiVersion",), f"expected {API_VERSION}"))
        if kind in ours and (
            api_version == API_VERSION or kind != "ControllerManagerConfiguration"
        ):
            if api_version != API_VERSION:
                raise ConfigError(self._problem(("apiVersion",), f"expected {API_VERSION}"))
            return ours[kind]
        if api_version == API_VERSION or not kind.endswith("Configuration"):
            problem = f"{kind} does not configure this service{suggestion(kind, ours)}"
            raise ConfigError(self._problem(("kind",), problem))
        self.layer.notices.append(
            f"{self._path}: {kind} of {api_version} is another project's kind; "
            "reading it as ControllerManagerConfiguration"
        )
        return ControllerManagerConfiguration

    def _take(self, name: tuple[str, ...], at: tuple[str, ...], value: Any) -> None:
        """Read the setting or section `name`, whose place in the file is `at`."""
        if name in self._names:
            self._set(self._names[name], at, value)
        elif not self._children(name):
            self.problems.append(self._problem(at, self._unknown(name)))
        elif isinstance(value, dict):
            for child, inner in value.items():
                self._take((*name, child), (*at, child), inner)
        elif value is not None:
            expected = ", ".join(sorted(self._children(name)))
            self.problems.append(self._problem(at, f"expected a mapping of {expected}"))

    def _set(self, setting: tuple[str, ...], at: tuple[str, ...], value: Any) -> None:
        if value is None:
            return
        if earlier := self.layer.origins.get(setting):
            problem = f"the same setting as {earlier.spelling} at {earlier.place}"
            self.problems.append(self._problem(at, problem))
            return
        self.layer.put(setting, value, self._origin(at))
        for inner in _paths_within(value):
            self.layer.origins[*setting, *inner] = self._origin((*at, *inner))

    def _children(self, name: tuple[str, ...]) -> set[str]:
        return {
            known[len(name)]
            for known in self._names
            if known[: len(name)] == name and len(known) > len(name)
        }

    def _unknown(self, name: tuple[str, ...]) -> str:
        if shape.type_at(self._service_type, name) is not None:
            return (
                f"this field needs apiVersion: {API_VERSION}, kind: {self._service_type.__name__}"
            )
        for known in self._names:
            if known[-1] == name[-1]:
                return f"unknown field here; the nearest valid name is {shape.dotted(known)}"
        header = {*_HEADER, "spec"} if len(name) == 1 else set()
        return (
            f"unknown field{suggestion(name[-1], (self._children(name[:-1]) | header) - {*name})}"
        )

    def _origin(self, at: FieldPath) -> Origin:
        return Origin(f"{self._path}:{self._document.lines[at]}", shape.dotted(at))

    def _problem(self, at: FieldPath, problem: str) -> str:
        return ": ".join([*self._origin(at), problem])


def _paths_within(value: Any) -> Iterator[FieldPath]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (step,)
            yield from ((step, *rest) for rest in _paths_within(inner))
