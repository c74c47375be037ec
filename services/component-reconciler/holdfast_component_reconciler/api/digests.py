"""Digests that have upstream's format, yet can be told from upstream's."""

import hashlib

import msgspec

ONCE = "__once__"
_MARK = "401dfa57"
#: What Go's JSON encoder escapes, and Python's does not.
GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def digest_of(value: object) -> str:
    """Hash a value to 64 hex digits: most of the SHA-256 of canonical JSON, then our mark."""
    encoded = msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[: -len(_MARK)] + _MARK


def is_upstreams(digest: str) -> bool:
    """Tell whether SAP component-operator made a digest, which then cannot be compared to ours."""
    return digest not in ("", ONCE) and not digest.endswith(_MARK)
