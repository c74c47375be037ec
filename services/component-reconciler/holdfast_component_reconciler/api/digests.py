"""Digests that have upstream's format, yet can be told from upstream's."""

import hashlib

import msgspec

ONCE = "__once__"
_MARK = "401dfa57"
#: What Go's JSON encoder escapes, and Python's does not.
GO_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


def digest_of(value: object) -> str:
    """64 hex digits: most of the SHA-256 of canonical JSON, then our mark."""
    encoded = msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[: -len(_MARK)] + _MARK


def is_upstreams(digest: str) -> bool:
    """Whether SAP component-operator made it, so that comparing it with ours says nothing."""
    return digest not in ("", ONCE) and not digest.endswith(_MARK)
