"""Sizes in Kubernetes' notation, such as 100Mi."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

_UNITS = {"Gi": 1 << 30, "Mi": 1 << 20, "Ki": 1 << 10, "": 1}
_SIZE = r"([1-9][0-9]{0,14})(Ki|Mi|Gi)?"


def _parse(value: object) -> int:
    if not (match := re.fullmatch(_SIZE, str(value))):
        raise ValueError(f"{str(value)[:40]!r} is not a size such as 512Ki, 100Mi or 1Gi")
    return int(match[1]) * _UNITS[match[2] or ""]


def _format(size: int) -> str:
    return next(f"{size // factor}{unit}" for unit, factor in _UNITS.items() if not size % factor)


def in_words(size: int) -> str:
    return re.sub(
        r"([KMG]i)?$", lambda unit: f" {unit[1]}B" if unit[1] else " bytes", _format(size), count=1
    )


Size = Annotated[
    int,
    BeforeValidator(_parse),
    PlainSerializer(_format),
    WithJsonSchema({"anyOf": [{"type": "string", "pattern": f"^{_SIZE}$"}, {"type": "integer"}]}),
]
