"""Undoing the ways in which programs spell a value: escapes, encodings and number formats.

The message is decoded, rather than each value encoded, since a message is the shorter of the two.
"""

import binascii
import contextlib
import html
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Span = tuple[int, int]

_MOST_ESCAPINGS = 3
# Quoting, folding and URL encoding add or change all other characters, so those do not count.
_SIGNIFICANT = re.compile(r"""[^\s\x00-\x1f\x7f\\"'+\ufffd]+""")
_ESCAPE = re.compile(
    r"""
    (?P<json>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4} | \\\\)
    | (?P<code>\\x[0-9a-fA-F]{2} | \\U000[0-9a-fA-F]{5})
    | (?P<blank>\\[abefnrtv0NLP_])
    | (?P<url>%[0-7][0-9a-fA-F] | %[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3})
    | (?P<html>&(?:amp|lt|gt|quot|\#[0-9]{2,3});)
    """,
    re.VERBOSE,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{6,}={0,2}")
_URL_SAFE = str.maketrans("-_", "+/", "=")
_HEX = re.compile(r"[0-9a-fA-F]{8,}")
_GO_BYTES = re.compile(r"\b(?:(?:0x[0-9a-f]{1,2}|1?[0-9]{1,2}|2[0-4][0-9])\b(?:,? )?){4,}")
_READABLE = re.compile(r"[^\x00-\x08\x0e-\x1f\ufffd]{4}")
_NUMBER = re.compile(r"(?<![^\W_])[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]{1,3})?+(?![^\W_])")
_LONGEST_NUMBER = 64
_FEWEST_DIGITS = 3


class View(NamedTuple):
    """A message, with some of its escapes undone."""

    text: str
    #: Where each character begins in the message, and then where the last one ends.
    offsets: Sequence[int]


def skeleton(text: str) -> str:
    """Reduce a text to what stays the same however it is quoted, wrapped or capitalised."""
    joined = "".join(_SIGNIFICANT.findall(text))
    # These two letters would make the length or the result depend on their neighbours.
    return joined.replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")


def skeleton_offsets(text: str) -> list[int]:
    return [at for found in _SIGNIFICANT.finditer(text) for at in range(*found.span())]


def views(message: str) -> Iterator[View]:
    """Yield the message itself, and then with one more level of escapes undone each time."""
    view = View(message, range(len(message) + 1))
    yield view
    for _ in range(_MOST_ESCAPINGS):
        pieces, offsets, done = list[str](), list[int](), 0
        for found in _ESCAPE.finditer(view.text):
            pieces += view.text[done : found.start()], _character(found)
            offsets += view.offsets[done : found.start() + 1]
            done = found.end()
        if not done:
            return
        yield (view := View("".join(pieces) + view.text[done:], [*offsets, *view.offsets[done:]]))


def unescaped(value: str) -> str:
    """Undo what looks like escapes in a value, since a view of a message would undo it too."""
    return _ESCAPE.sub(_character, value)


def _character(escape: re.Match[str]) -> str:
    text = escape[0]
    match escape.lastgroup:
        case "json":
            return str(json.loads(f'"{text}"'))
        case "code":
            return chr(int(text[2:], 16))
        case "url":
            return bytes.fromhex(text.replace("%", "")).decode(errors="replace")[0]
        case "html":
            return html.unescape(text)[:1] or " "
    return " "


def decodings(text: str) -> Iterator[tuple[Span, str]]:
    """Yield what each stretch would say as base64, hex or Go's bytes, wherever that begins."""
    for span, data in _decoded(text):
        if _READABLE.search(decoded := data.decode(errors="replace")):
            yield span, decoded


def _decoded(text: str) -> Iterator[tuple[Span, bytes]]:
    for found in _BASE64.finditer(text):
        digits = found[0].translate(_URL_SAFE)
        for rest in (digits[skipped:] for skipped in range(4)):
            whole = rest[:-1] if len(rest) % 4 == 1 else rest
            yield found.span(), binascii.a2b_base64(whole + "==")
    for found in _HEX.finditer(text):
        for rest in (found[0], found[0][1:]):
            yield found.span(), bytes.fromhex(rest[: len(rest) // 2 * 2])
    for found in _GO_BYTES.finditer(text):
        numbers = found[0].replace(",", "").split()
        yield found.span(), bytes(int(number, 16 if "x" in number else 10) for number in numbers)


def numbers_of(value: str) -> Iterator[str]:
    """Yield the numbers that YAML may read a value as, in the forms that `numbers_in` gives."""
    if len(value) > _LONGEST_NUMBER or not value.lstrip("+-.")[:1].isdecimal():
        return
    readings = list[float]()
    with contextlib.suppress(ValueError):
        readings.append(float(value))
    for base in (0, 8) if value.startswith("0") else ():
        with contextlib.suppress(ValueError):
            readings.append(float(int(value, base)))
    for number in map(abs, readings):
        if math.isfinite(number) and len(f"{number:g}") >= _FEWEST_DIGITS:
            yield from (repr(number), _rounded(number))


def numbers_in(text: str) -> Iterator[tuple[Span, str]]:
    """Yield the text's numbers. One with an exponent may be rounded, so only its start counts."""
    for found in _NUMBER.finditer(text):
        if len(found[0]) <= _LONGEST_NUMBER:
            number = float(found[0])
            yield found.span(), _rounded(number) if "e" in found[0].lower() else repr(number)


def _rounded(number: float) -> str:
    return f"~{float(f'{number:.6e}'):.5e}"
