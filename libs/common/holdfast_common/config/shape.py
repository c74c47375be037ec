"""Questions about the fields of a configuration type."""

import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel

from holdfast_common.config.manager import FieldPath


def bare(annotation: Any) -> Any:
    """Return the type without `Annotated` and `| None`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return bare(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return bare(next(argument for argument in arguments if argument is not types.NoneType))
    return annotation


def fields_of(annotation: Any) -> dict[str, Any] | None:
    """Return a section's field types by their names in files, or None if it is no section."""
    kind = bare(annotation)
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return None
    return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}


def type_at(annotation: Any, path: FieldPath) -> Any:
    """Return the type that `path` leads to, or None."""
    for step in path:
        if (fields := fields_of(annotation)) is not None:
            annotation = fields.get(str(step))
        elif typing.get_origin(bare(annotation)) in (dict, list):
            annotation = typing.get_args(bare(annotation))[-1]
        else:
            return None
    return bare(annotation)


def settings(annotation: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the path of every setting. A list or map counts as one."""
    for name, inner in (fields_of(annotation) or {}).items():
        if fields_of(inner) is None:
            yield *path, name
        else:
            yield from settings(inner, (*path, name))


def dotted(path: FieldPath) -> str:
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return text.removeprefix(".")
