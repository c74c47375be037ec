"""Between JSON values and the bytes of requests and responses."""

import math
import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

import msgspec

from holdfast_common.kube.errors import KubeError, NoReply
from holdfast_common.kube.objects import Json

MAX_DEPTH = 200
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_DECODER = msgspec.json.Decoder(dict)
#: The closing quote is optional, or each quote in an unclosed string would start a new search.
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*+"?|[\[\]{}]')


def encode(value: object) -> bytes:
    """Encode JSON that Go can also read as YAML.

    YAML takes no surrogate escapes, and some characters only if they are escaped.
    """
    encoded = msgspec.json.encode(value)
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _NOT_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()).encode()


def decode(raw: bytes, *, lossy: bool = False, shape: Any = None) -> Json:
    """Decode one JSON object.

    The API server stores deeper nesting than Python can decode. So that one such object cannot
    break a whole list or watch, `lossy` reads what lies below MAX_DEPTH as null.
    """
    try:
        return (msgspec.json.Decoder(shape) if shape else _DECODER).decode(raw)
    except RecursionError:
        if lossy:
            return decode(_cut_below_max_depth(raw))
        raise KubeError("the object is nested too deeply to be read whole") from None
    except msgspec.DecodeError as error:
        raise NoReply(f"the answer is not a JSON object: {error}") from None


def is_too_deep(value: object, depth: int = 1) -> bool:
    """Tell whether the value reaches MAX_DEPTH, below which a lossy decoding may have cut it."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > MAX_DEPTH or any(is_too_deep(item, depth + 1) for item in inner)


def _cut_below_max_depth(raw: bytes) -> bytes:
    kept: list[bytes] = []
    depth = resume = 0
    for token in _STRING_OR_BRACKET.finditer(raw):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += raw[resume : token.start()], b"null"
                resume = len(raw)
        elif token[0] in (b"}", b"]"):
            if depth == MAX_DEPTH + 1:
                resume = token.end()
            depth -= 1
    return b"".join([*kept, raw[resume:]])


async def whole(chunks: AsyncIterable[bytes], limit: float) -> bytes:
    parts, size = [], 0
    async for chunk in chunks:
        _refuse_past(limit, size := size + len(chunk))
        parts.append(chunk)
    return b"".join(parts)


def _refuse_past(limit: float, size: int) -> None:
    if size > limit:
        raise KubeError(f"the server's answer is larger than the limit of {int(limit) >> 20} MiB")


async def lines(chunks: AsyncIterable[bytes], limit: float = math.inf) -> AsyncIterator[bytes]:
    """Split a stream into lines; aiohttp's own reader takes only short ones."""
    unfinished: list[bytes] = []
    size = 0
    async for chunk in chunks:
        *finished, rest = chunk.split(b"\n")
        for part in finished:
            line = b"".join([*unfinished, part]) if unfinished else part
            unfinished.clear()
            if line.strip():
                yield line
        _refuse_past(limit, size := len(rest) + (0 if finished else size))
        if rest:
            unfinished.append(rest)
    if unfinished:
        raise NoReply("the stream ended in the middle of an event")
