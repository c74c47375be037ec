"""Merging flags, variables, file and defaults into one checked configuration."""

import argparse
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from holdfast_common.config import shape
from holdfast_common.config.errors import ConfigError, suggestion
from holdfast_common.config.file import file_layer
from holdfast_common.config.layers import Layer, Origin
from holdfast_common.config.manager import ControllerManagerConfiguration, FieldPath
from holdfast_common.config.overrides import CONFIG_VARIABLE, environment_layer, flag_layer

Config = TypeVar("Config", bound=ControllerManagerConfiguration)

_EXPECTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text (put it in quotes)",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}


@dataclass(frozen=True)
class Loaded(Generic[Config]):
    """A checked configuration, and the layers that it was merged from."""

    config: Config
    #: The layers, with the strongest first.
    layers: Sequence[Layer]

    @property
    def notices(self) -> list[str]:
        return [notice for layer in self.layers for notice in layer.notices]

    def effective(self) -> Iterator[tuple[FieldPath, Any, str]]:
        """Yield each setting, its value, and the flag, variable or line that set it."""
        values = self.config.model_dump(mode="json", by_alias=True, exclude_none=True)
        for path, value in _leaves(values, ()):
            yield path, value, next(self._places(path), "default")

    def _places(self, path: FieldPath) -> Iterator[str]:
        for layer in self.layers:
            if _has(layer.values, path) and (origin := _origin(path, [layer])):
                yield origin.place


def load(
    config_type: type[Config],
    file: str | os.PathLike[str] | None = None,
    flags: argparse.Namespace | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Loaded[Config]:
    file = file or getattr(flags, "config", None) or environ.get(CONFIG_VARIABLE)
    layers = [
        flag_layer(config_type, flags or argparse.Namespace()),
        environment_layer(config_type, environ),
        *([file_layer(config_type, Path(file))] if file else []),
    ]
    # Check the weakest first, so that a wrong value is refused even if a stronger one hides it.
    for strongest in reversed(range(1, len(layers))):
        _validate(config_type, layers[strongest:])
    config = _validate(config_type, layers)
    problems = [_placed(paths, problem, layers) for paths, problem in config.conflicts()]
    if problems:
        raise ConfigError("\n".join(problems))
    return Loaded(config, layers)


def _validate(config_type: type[Config], layers: Sequence[Layer]) -> Config:
    _refuse_unknown_names(config_type, layers)
    try:
        return config_type.from_layers([layer.values for layer in layers])
    except ValidationError as invalid:
        problems = [_explain(error, layers) for error in invalid.errors()]
        raise ConfigError("\n".join(problems)) from None


def _refuse_unknown_names(config_type: type[Config], layers: Sequence[Layer]) -> None:
    """Refuse unknown field names. The models cannot, since they take snake_case from Python."""
    for path, _ in _leaves(layers[0].values, ()):
        for at, name in enumerate(path):
            known = shape.fields_of(shape.type_at(config_type, path[:at]))
            if known is not None and isinstance(name, str) and name not in known:
                problem = f"unknown field{suggestion(name, known)}"
                raise ConfigError(_placed([path[: at + 1]], problem, layers))


def _explain(error: ErrorDetails, layers: Sequence[Layer]) -> str:
    return _placed([error["loc"]], problem_of(error), layers)


def problem_of(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return "this field is required"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    expected = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Input should be ")
    return f"expected {expected}, got {repr(error['input'])[:60]}"


def _placed(paths: Sequence[FieldPath], problem: str, layers: Sequence[Layer]) -> str:
    """Prefix the problem with the place of the first of `paths` that any layer has set."""
    origin = next(filter(None, (_origin(path, layers) for path in paths)), None)
    return ": ".join([*(origin or [shape.dotted(paths[0])]), problem])


def _origin(path: FieldPath, layers: Sequence[Layer]) -> Origin | None:
    """Find where `path` was set, or else the nearest setting that contains it."""
    for layer in sorted(layers, key=lambda layer: not _has(layer.values, path)):
        for length in range(len(path), 0, -1):
            if origin := layer.origins.get(path[:length]):
                rest = shape.dotted(("", *path[length:])) if length < len(path) else ""
                return Origin(origin.place, origin.spelling + rest)
    return None


def _has(value: Any, path: FieldPath) -> bool:
    for step in path:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return False
    return True


def _leaves(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for at, inner in enumerate(value):
            yield from _leaves(inner, (*path, at))
    else:
        yield path, value
