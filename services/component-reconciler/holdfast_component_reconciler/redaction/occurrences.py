"""Which of many values a render has used, in a few passes over it however many there are."""

import base64
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Literal
from urllib.parse import quote_plus

import msgspec

from holdfast_component_reconciler.redaction.index import PART, SHORTEST

#: A form counts as present if this many samples of it are, taken from end to end.
_SAMPLES = 8
#: By a sample's bytes, the type of integer that holds it.
_FORMATS: dict[int, Literal["I", "Q"]] = {4: "I", 8: "Q"}
_WORD = re.compile(rb"\\.|[a-z0-9]+")

#: A value, and one way to write it.
_Form = tuple[str, bytes]


def occurring(values: Iterable[str], text: str) -> set[str]:
    """Return the values that are in the text, whole or by one of their lines, plain or encoded."""
    data = memoryview(text.encode(errors="replace").lower())
    left = {value for value in values if len(value.strip()) >= SHORTEST}
    # Most forms are not there, and one sample or one word of each is enough to tell.
    likely = _present(data, ((value, form) for value in left for form in _forms(value)), [0.5])
    words = set(_WORD.findall(data)) if any("\n" in value for value in left) else set()
    likely += (
        (value, line)
        for value in left
        for line in _lines(value)
        if words.issuperset(_WORD.findall(line.lower()))
    )
    places = [at / (_SAMPLES - 1) for at in range(_SAMPLES)]
    return {value for value, _ in _present(data, likely, places)}


def _present(data: memoryview, forms: Iterable[_Form], places: list[float]) -> list[_Form]:
    """Return the forms whose samples the data has. A place runs from 0 (start) to 1 (end)."""
    sampled: dict[int, list[tuple[_Form, list[int]]]] = {}
    for value, form in forms:
        width = 8 if len(form) >= 8 else 4
        starts = (int((len(form) - width) * place) for place in places)
        samples = [int.from_bytes(form[at : at + width].lower(), sys.byteorder) for at in starts]
        sampled.setdefault(width, []).append(((value, form), samples))
    found = list[_Form]()
    for width, listed in sampled.items():
        missing = {sample for _, samples in listed for sample in samples}
        # Read as integers, the text is compared with the set without a loop in Python.
        for rest in (data[skipped:] for skipped in range(width)):
            missing.difference_update(rest[: len(rest) // width * width].cast(_FORMATS[width]))
        found += (candidate for candidate, samples in listed if missing.isdisjoint(samples))
    return found


def _forms(value: str) -> set[bytes]:
    data = value.strip().encode(errors="replace")
    return {
        data,
        _as_in_json(value.strip()),
        quote_plus(data).encode(),
        data.hex().encode(),
        base64.b64encode(value.encode(errors="replace")),
        *_within_base64(data),
    }


def _lines(value: str) -> list[bytes]:
    lines = value.strip().split("\n")
    return [
        _as_in_json(line) for line in map(str.strip, lines) if len(lines) > 1 and len(line) >= PART
    ]


def _as_in_json(text: str) -> bytes:
    return msgspec.json.encode(text.encode(errors="replace").decode())[1:-1]


def _within_base64(data: bytes) -> Iterator[bytes]:
    """Yield what the bytes become inside a longer base64 text, at each of three alignments."""
    for rest in (data[skipped:] for skipped in range(3)):
        if len(encoded := base64.b64encode(rest[: len(rest) // 3 * 3])) >= PART:
            yield encoded
