"""Passing on an API server's refusal without the values that it quotes.

It quotes the object that it was sent, and also the live one, whose values may be from any past
Secret. So a quoted value stays only if it is in the manifest, and is known to be no secret.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from holdfast_common import ApiError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.redaction.redactor import HIDDEN, Redactor

_LONGEST_REFUSAL = 600
_LONGEST_VALUE = 200
#: The first line of a unified diff, or of go-cmp's, which runs to the end of the message.
_DIFF = re.compile(r"\n(?:@@ -\d|--- \S|[ \xa0\t+-]*+[&*]?[\w.\[\]]++[{(]\n)")
_BEFORE_VALUE = re.compile(
    r"(?:(?:Invalid|Unsupported|Duplicate) value|Not found)(?P<colon>: )"
    r"|(?P<got>, got )(?=&|map\[|\[)"
)
_VALUE_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}()]|[:,] ', re.DOTALL)
_CHARACTER = re.compile(r"(?<=invalid character )'[^ ]{1,10}' ")
_QUOTED = re.compile(r"""(["'`])([^"'`]{1,3})\1""")
_VERDICT = re.compile(r"denied (?:the )?request")


def sanitize_api_error(error: ApiError, redactor: Redactor | None, sent: Json | None = None) -> str:
    """Return the error's text, masked and short. `sent` is the object that was refused.

    Without a `redactor` the secrets are not known, so what a webhook or policy says is left out.
    """
    text, *diff = _DIFF.split(error.message, maxsplit=1)
    if redactor is None:
        redactor = Redactor()
        if verdict := _VERDICT.search(text):
            text = text[: verdict.end()]
    is_secret = bool(sent and sent.get("kind") == "Secret")
    text = _with_harmless_values(text, set() if is_secret else set(_scalars(sent)), redactor)
    if is_secret:
        known = redactor.recognises
        text = _QUOTED.sub(
            lambda match: HIDDEN if known(match[2]) else match[0], _CHARACTER.sub("", text)
        )
    if diff and len(error.fields) > 1:  # what it says of the others may follow the diff
        text += f"; the refused fields are {join_truncated(sorted(error.fields))}"
    return f"{redactor(text, _LONGEST_REFUSAL)} (HTTP {error.code})"


def _with_harmless_values(text: str, sent: set[str], redactor: Redactor) -> str:
    pieces, done = [], 0
    while found := _BEFORE_VALUE.search(text, done):
        end = _end_of_value(text, found.end())
        value, values = text[found.end() : end], _scalars_in(text[found.end() : end])
        if values is None or not values <= sent:
            pieces.append(text[done : found.start(found.lastgroup or 0)])
        else:
            pieces += (
                text[done : found.end()],
                HIDDEN if any(map(redactor.recognises, values)) else value,
            )
        done = end
    return "".join(pieces) + text[done:]


def _end_of_value(text: str, start: int) -> int:
    """Find where a value in JSON or Go's syntax ends. With unclosed brackets, it takes the rest."""
    depth = 0
    for token in _VALUE_TOKEN.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if depth < 0 or (depth == 0 and token[0] in (": ", ", ")):
            return token.start()
    return len(text)


def _scalars_in(quoted: str) -> set[str] | None:
    """Return a quoted value's scalars, or None if it is too long to help or cannot be read."""
    if len(quoted) > _LONGEST_VALUE:
        return None
    try:
        return set(_scalars(msgspec.json.decode(quoted.encode(errors="replace"))))
    except msgspec.DecodeError:
        return None


def _scalars(value: Any) -> Iterator[str]:
    """Yield a value's keys, texts and numbers."""
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _scalars(item)
    elif value not in (None, ""):
        yield str(value)
