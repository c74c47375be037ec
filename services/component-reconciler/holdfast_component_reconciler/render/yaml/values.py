"""Reading and merging values, and setting one by its path."""

import re
from typing import Any, NamedTuple

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render.yaml.documents import (
    MAX_DEPTH,
    read_documents,
    refuse_too_many_values,
    text_of,
)

_NAME = r"(?:[^.\[\]\\]|\\.)+"
_INDEX = r"\[([0-9]{1,9})\]"
_PATH = re.compile(rf"{_NAME}(?:\.{_NAME}|{_INDEX})*")
_STEP = re.compile(rf"{_INDEX}|({_NAME})")


class Layer(NamedTuple):
    """An entry of spec.valuesFrom."""

    name: str
    raw: bytes
    target_path: str
    is_secret: bool


def read_layers(layers: list[Layer]) -> tuple[Json, set[str]]:
    """Merge the layers, and return the values and those of them that are from Secrets."""
    values: Json = {}
    sensitive = Redactor()
    for name, raw, path, is_secret in layers:
        given = text_of(raw, name) if path else read_values_file(raw, name)
        if is_secret:
            sensitive.add(given)
        try:
            values = (
                merge(values, given) if isinstance(given, dict) else with_value(values, path, given)
            )
        except ValueError as error:
            raise ComponentError(f"spec.valuesFrom: the targetPath {path}: {error}") from None
    refuse_too_many_values(values, "spec.valuesFrom")
    return values, set(sensitive.secrets)


def read_values_file(raw: bytes, name: str) -> Json:
    """Parse a file of values. As in helm, its documents are merged in order."""
    documents = read_documents(text_of(raw, name), name)
    for document, line in documents:
        if not isinstance(document, dict):
            raise ComponentError(f"{name}:{line}: not a mapping")
    return merge(*(document for document, _ in documents))


def merge(*layers: Json) -> Json:
    """Merge values so that later layers win.

    Mappings merge deeply; all else, even null, replaces.
    """
    merged: Json = {}
    for layer in layers:
        for name, value in layer.items():
            both = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge(merged[name], value) if both else value
    return merged


def with_value(values: Json, path: str, value: object) -> Json:
    """Return a copy with `value` at a path such as `a.b[0].c\\.d`, or raise ValueError."""
    if not _PATH.fullmatch(path):
        raise ValueError(r"it is no path such as a.b[0].c; write \. for a dot in a name")
    steps = [
        int(index) if index else re.sub(r"\\(.)", r"\1", name)
        for index, name in _STEP.findall(path)
    ]
    if len(steps) > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}")
    return dict(_set(values, steps, value))


def _set(old: Any, steps: list[int | str], value: object) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(step, str):
        mapping = old if isinstance(old, dict) else {}
        return mapping | {step: _set(mapping.get(step), rest, value)}
    items = old if isinstance(old, list) else []
    if step > len(items):
        raise ValueError(f"[{step}] would leave a gap in a list of {len(items)}")
    item = _set(items[step] if step < len(items) else None, rest, value)
    return [*items[:step], item, *items[step + 1 :]]
