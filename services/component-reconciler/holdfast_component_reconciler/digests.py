"""Digests that have upstream's format, yet can be told from upstream's."""

import hashlib

import msgspec

ONCE = "__once__"
_MARK = "401dfa57"


def digest_of(value: object) -> str:
    """64 hex digits: most of the SHA-256 of canonical JSON, then our mark."""
    encoded = msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[: -len(_MARK)] + _MARK


def is_upstreams(digest: str) -> bool:
    """Whether SAP component-operator made it, so that comparing it with ours says nothing."""
    return digest not in ("", ONCE) and not digest.endswith(_MARK)
