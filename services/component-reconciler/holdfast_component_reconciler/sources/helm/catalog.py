"""What is kept of an index, and choosing a version from it. Both run in a worker."""

import contextlib
import zlib
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from holdfast_common.config.units import in_words
from holdfast_component_reconciler import semver
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.helm.index_file import read_entries

_LARGEST_CATALOG = 16 << 20
_LONGEST_URL = 8192
#: About what Python needs to keep a chart, beside its name and its entries.
_OVERHEAD = 150

#: For each chart, its entries in compressed form, the newest first.
Catalog = dict[str, bytes]


class Entry(NamedTuple):
    """One version of a chart in an index."""

    version: str
    url: str
    # The digest as the index has it, or empty if it has none.
    digest: str


def read_catalog(file: Path, limit: int) -> Catalog | str:
    """Read an index into a catalog, or return what is wrong with the file.

    That is returned and not raised since, unlike a worker's failure, it will not pass by itself.
    """
    try:
        return _catalog_of(read_entries(file, limit))
    except ComponentError as error:
        return str(error)


def _catalog_of(listed: dict[str, Any]) -> Catalog:
    catalog, size = {}, 0
    for chart, items in listed.items():
        usable = filter(_is_usable, items if isinstance(items, list) else ())
        entries = [
            Entry(item["version"], item["urls"][0], str(item.get("digest") or "")[:200])
            for item in sorted(usable, key=_created, reverse=True)
        ]
        catalog[chart] = zlib.compress(msgspec.msgpack.encode(entries))
        if (size := size + len(chart) + len(catalog[chart]) + _OVERHEAD) > _LARGEST_CATALOG:
            raise ComponentError(
                f"its names, versions, URLs and digests take more than "
                f"{in_words(_LARGEST_CATALOG)} when compressed"
            )
    return catalog


def choose(packed: bytes, constraint: str, what: str) -> Entry:
    """Choose the version with this very text, or else the highest in the range."""
    entries: dict[str, Entry] = {}
    for entry in msgspec.msgpack.decode(zlib.decompress(packed), type=list[Entry]):
        entries.setdefault(entry.version, entry)
    if version := constraint if constraint in entries else semver.highest(constraint, entries):
        return entries[version]
    latest = semver.highest(semver.ANY, entries)
    hint = f"the highest is {latest}" if latest else "it has none that is valid"
    raise ComponentError(f"{what} has no version in the range {constraint!r}; {hint}")


def _is_usable(item: object) -> bool:
    """Tell whether an entry is well formed. One that is not must not hide a whole repository."""
    match item:
        case {"version": str(version), "urls": [str(url), *_]}:
            return 0 < len(url) <= _LONGEST_URL and semver.parse_version(version) is not None
    return False


def _created(item: dict[str, Any]) -> float:
    with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(item["created"]).timestamp()
    return 0.0
