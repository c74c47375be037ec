"""Reading the few fields that we need from an index of any size. It runs in a worker."""

import contextlib
import gzip
import io
import zlib
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import yaml

from holdfast_common.config.units import in_words
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.archive import is_gzipped

_DEEPEST = 128
#: Which keys of a mapping to keep, each with a shape of its own. "*" stands for any key.
#: A list has the shape of its items.
_Shape = dict[str, "_Shape"]
_ITEM: _Shape = {"version": {}, "urls": {}, "digest": {}, "created": {}}
_INDEX: _Shape = {"apiVersion": {}, "entries": {"*": _ITEM}}
_EVERYTHING: _Shape = {}
_EVERYTHING["*"] = _EVERYTHING


class _Item(TypedDict, total=False):
    version: Any
    urls: Any
    digest: Any
    created: Any


class _Index(TypedDict, total=False):
    apiVersion: Any
    entries: dict[str, list[_Item | None] | None] | None


def read_entries(file: Path, limit: int) -> dict[str, Any]:
    """Read each chart's entries, which are still unchecked. `limit` is for the unpacked size."""
    try:
        with gzip.open(file) if is_gzipped(file) else file.open("rb") as stream:
            index = _parse(stream, limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ComponentError(f"its compression is damaged: {error}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        place = f" in line {mark.line + 1}" if mark else ""
        raise ComponentError(f"it is neither YAML nor JSON: {problem}{place}") from None
    if not isinstance(index, dict) or not index.get("apiVersion"):
        raise ComponentError("it has no apiVersion, so it is not the index of a Helm repository")
    if not isinstance(entries := index.get("entries") or {}, dict):
        raise ComponentError("its entries are not a mapping")
    return entries


def _parse(stream: io.BufferedIOBase, limit: int) -> object:
    if stream.read(1024).lstrip().startswith(b"{"):
        stream.seek(0)
        text, bounded = bytearray(), _Bounded(stream, limit)
        while chunk := bounded.read():
            text += chunk
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(text, type=_Index)
        del text  # YAML may start with a brace too
    stream.seek(0)
    return _Sieve(_Bounded(stream, limit)).document()


class _Bounded:
    def __init__(self, stream: io.BufferedIOBase, limit: int) -> None:
        self._stream, self._limit = stream, limit

    def read(self, size: int = 1 << 20) -> bytes:
        chunk = self._stream.read(size)
        if self._stream.tell() > self._limit:
            raise ComponentError(
                f"it is larger than {in_words(self._limit)} (artifacts.maxUnpackedSize)"
            )
        return chunk


class _Sieve:
    """Builds only what a shape asks for, and leaves each scalar as text: 1.10 is a version."""

    def __init__(self, stream: _Bounded) -> None:
        self._next: Any = yaml.CBaseLoader(stream).get_event
        self._anchors: dict[str, object] = {}

    def document(self) -> object:
        self._next()
        if type(self._next()) is not yaml.DocumentStartEvent:
            return None
        return self._node(self._next(), _INDEX, 0)

    def _node(self, event: Any, shape: _Shape | None, depth: int) -> object:
        """Build the part of a node that the shape asks for. Without a shape, only read past it."""
        kind = type(event)
        value: object
        if kind is yaml.ScalarEvent:
            value = None if not event.style and event.value in ("null", "~") else event.value
        elif kind is yaml.AliasEvent:
            return self._anchors.get(event.anchor)
        elif depth > _DEEPEST:
            raise ComponentError(f"it is nested more than {_DEEPEST} levels deep")
        else:
            read = self._mapping if kind is yaml.MappingStartEvent else self._list
            value = read(_EVERYTHING if event.anchor else shape, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _list(self, shape: _Shape | None, depth: int) -> list[object]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            item = self._node(event, shape, depth)
            if shape is not None:
                items.append(item)
        return items

    def _mapping(self, shape: _Shape | None, depth: int) -> dict[str, object]:
        found: dict[str, object] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._node(event, None, depth)
            if not shape or not isinstance(key, str):
                self._node(self._next(), None, depth)
            elif key == "<<":
                merged = self._node(self._next(), shape, depth)
                for source in merged if isinstance(merged, list) else [merged]:
                    found = source | found if isinstance(source, dict) else found
            else:
                inner = shape.get(key, shape.get("*"))
                value = self._node(self._next(), inner, depth)
                if inner is not None:
                    found[key] = value
        return found
