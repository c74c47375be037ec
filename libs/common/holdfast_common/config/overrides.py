"""Flags and HOLDFAST_* variables."""

import argparse
import re
import typing
from collections.abc import Mapping
from typing import Any, Literal

from pydantic.alias_generators import to_snake

from holdfast_common.config import shape
from holdfast_common.config.document import parse_document
from holdfast_common.config.errors import ConfigError, suggestion
from holdfast_common.config.file import ConfigType
from holdfast_common.config.layers import Layer, Origin

PREFIX = "HOLDFAST_"
CONFIG_VARIABLE = "HOLDFAST_CONFIG"

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
# What the kubelet sets for each Service whose name starts with "holdfast".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_[0-9]+_(TCP|UDP|SCTP)")
_NOT_SETTINGS = {CONFIG_VARIABLE, "HOLDFAST_CACHE_DIR"}


def _flags(config_type: ConfigType) -> dict[str, tuple[str, ...]]:
    return {name: tuple(flag.setting.split(".")) for name, flag in config_type.flags.items()}


def add_flags(parser: argparse.ArgumentParser, config_type: ConfigType) -> None:
    parser.add_argument("--config", metavar="FILE", help="the configuration file, YAML or JSON")
    for flag, path in _flags(config_type).items():
        about = config_type.flags[flag].help
        if shape.type_at(config_type, path) is bool:
            parser.add_argument(f"--{flag}", nargs="?", const="true", metavar="BOOL", help=about)
        else:
            parser.add_argument(f"--{flag}", metavar=flag.rpartition("-")[2].upper(), help=about)


def flag_layer(config_type: ConfigType, flags: argparse.Namespace) -> Layer:
    layer = Layer()
    for flag, path in _flags(config_type).items():
        if (text := getattr(flags, flag.replace("-", "_"), None)) is not None:
            _put_text(layer, config_type, path, text, f"--{flag}")
    return layer


def environment_layer(config_type: ConfigType, environ: Mapping[str, str]) -> Layer:
    variables = {
        PREFIX + "__".join(map(to_snake, path)).upper(): path
        for path in shape.settings(config_type)
    } | {
        PREFIX + flag.replace("-", "_").upper(): path for flag, path in _flags(config_type).items()
    }
    layer = Layer()
    for name, text in sorted(environ.items()):
        if not name.startswith(PREFIX) or name in _NOT_SETTINGS or not text:
            continue
        if _SERVICE_LINK.search(name) or text.startswith(("tcp://", "udp://", "sctp://")):
            continue
        if name not in variables:
            # This is not an error, because one environment may serve several services.
            layer.notices.append(f"{name} is not a setting here{suggestion(name, variables)}")
        elif earlier := layer.origins.get(variables[name]):
            raise ConfigError(f"{name}: the same setting as {earlier.place}")
        else:
            _put_text(layer, config_type, variables[name], text, name)
    return layer


def _put_text(
    layer: Layer, config_type: ConfigType, path: tuple[str, ...], text: str, place: str
) -> None:
    kind = shape.type_at(config_type, path)
    value: Any
    if kind is bool:
        value = _BOOLEANS.get(text.lower(), text)
    elif kind is str or typing.get_origin(kind) is Literal:
        value = text
    else:
        value = parse_document(text, place).value
    layer.put(path, value, Origin(place, shape.dotted(path)))
