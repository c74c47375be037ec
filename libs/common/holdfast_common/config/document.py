"""Reading one YAML or JSON document, remembering each value's line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from holdfast_common.config.errors import ConfigError
from holdfast_common.config.manager import FieldPath
from holdfast_common.config.shape import dotted
from holdfast_common.config.text import decode_text, explain_syntax

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 50_000
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_MERGE_TAG = "tag:yaml.org,2002:merge"


@dataclass(frozen=True)
class Document:
    """A parsed document, and the line of each value in it."""

    value: Any
    lines: dict[FieldPath, int]


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    return parse_document(decode_text(raw, str(path)), str(path))


def parse_document(text: str, name: str) -> Document:
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not
    try:
        _refuse_deep_nesting(text, name)
        nodes = [
            node
            for node in yaml.compose_all(text, yaml.CSafeLoader)
            if not (isinstance(node, yaml.ScalarNode) and not node.value)
        ]
        if len(nodes) > 1:
            line = nodes[1].start_mark.line + 1
            raise ConfigError(f"{name}:{line}: a second document; only one is allowed")
        builder = _Builder(name)
        return Document(builder.build(nodes[0], ()) if nodes else None, builder.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}:{line}: {explain_syntax(error, text, line)}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{name}: not valid YAML or JSON: {str(error).splitlines()[0]}") from None


def _refuse_deep_nesting(text: str, name: str) -> None:
    """Check the depth on the parser's events, because composing the nodes recurses in C."""
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(f"{name}:{line}: nested deeper than the limit of {MAX_DEPTH}")


class _Builder:
    def __init__(self, name: str) -> None:
        self.lines: dict[FieldPath, int] = {}
        self._name = name
        self._values = 0
        self._scalars = yaml.constructor.SafeConstructor()

    def build(self, node: yaml.Node, path: FieldPath) -> Any:
        self._values += 1
        if len(path) > MAX_DEPTH:
            raise self._error(node, f"nested deeper than the limit of {MAX_DEPTH}")
        if self._values > MAX_VALUES:
            raise self._error(node, f"more than the limit of {MAX_VALUES} values")
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, at)) for at, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, merges=0)
        if node.tag not in _TYPED_TAGS:
            return node.value  # dates stay text, as they do for kubectl
        try:
            value = self._scalars.construct_object(node)
        except (ValueError, KeyError):
            raise self._error(node, f"{dotted(path)}: the value cannot be read") from None
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _mapping(self, node: yaml.Node, path: FieldPath, merges: int) -> dict[str, Any]:
        self._values += 1
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "<< takes a mapping or a list of them")
        if merges > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(node, "too many merged mappings")
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if key.tag == _MERGE_TAG:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = {**self._mapping(source, path, merges + 1), **merged}
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be text")
            inner = (*path, key.value)
            if key.value in own:
                first = self.lines[inner]
                raise self._error(key, f"{dotted(inner)}: duplicate key, first on line {first}")
            self.lines[inner] = key.start_mark.line + 1
            own[key.value] = self.build(value, inner)
        return {**merged, **own}

    def _error(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self._name}:{node.start_mark.line + 1}: {problem}")
