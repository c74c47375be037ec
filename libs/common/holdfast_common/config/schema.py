"""The JSON Schema of a configuration file, for editors and CI."""

from typing import Any

from holdfast_common.config.durations import format_duration
from holdfast_common.config.file import SHIPPED_NAMES, ConfigType
from holdfast_common.config.manager import API_VERSION, ControllerManagerConfiguration
from holdfast_common.kube.objects import Json


def json_schema(config_type: ConfigType) -> Json:
    model = config_type.model_json_schema(by_alias=True)
    _write_defaults_as_in_files(model)
    settings: Json = dict(model["properties"])
    for (*sections, name), (setting,) in SHIPPED_NAMES.items():
        properties = settings
        for section in sections:
            properties = properties.setdefault(section, _closed({}))["properties"]
        properties[name] = settings[setting]
    kinds = list(dict.fromkeys([config_type.__name__, ControllerManagerConfiguration.__name__]))
    header = {
        "apiVersion": {"const": API_VERSION},
        "kind": {"enum": kinds},
        "metadata": {"type": "object"},
        "spec": _closed(settings),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": config_type.__name__,
        **_closed({**header, **settings}),
        "required": ["apiVersion", "kind"],
        "$defs": model.get("$defs", {}),
    }


def _closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _write_defaults_as_in_files(schema: Any) -> None:
    """Rewrite default durations in Go's notation. They are held as seconds, unlike in files."""
    if isinstance(schema, dict):
        if "anyOf" in schema and isinstance(schema.get("default"), float):
            schema["default"] = format_duration(schema["default"])
        for inner in schema.values():
            _write_defaults_as_in_files(inner)
