"""The JSON Schema of a configuration file, for editors and CI."""

import ast
import inspect
import itertools
import textwrap
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from holdfast_common.config.durations import format_duration
from holdfast_common.config.file import SHIPPED_NAMES, ConfigType
from holdfast_common.config.manager import API_VERSION, ControllerManagerConfiguration
from holdfast_common.kube.objects import Json


def json_schema(config_type: ConfigType) -> Json:
    model = config_type.model_json_schema(by_alias=True, schema_generator=_WithDocstrings)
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


class _WithDocstrings(GenerateJsonSchema):
    """Describes each setting by its docstring.

    pydantic's `use_attribute_docstrings` would parse the source at every start of a program.
    """

    def model_schema(self, schema: Any) -> Json:
        generated, model = super().model_schema(schema), schema["cls"]
        for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
            for name, text in _docstrings(base).items():
                if field := model.model_fields.get(name):
                    generated["properties"][field.alias or name]["description"] = text
        return generated


def _docstrings(model: type) -> dict[str, str]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def _closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _write_defaults_as_in_files(schema: Any) -> None:
    """Rewrite default durations in Go's notation. They are held as seconds, unlike in files."""
    if isinstance(schema, dict):
        if "anyOf" in schema and isinstance(schema.get("default"), float):
            schema["default"] = format_duration(schema["default"])
        for inner in schema.values():
            _write_defaults_as_in_files(inner)
