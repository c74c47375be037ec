"""Reading YAML and JSON as kubectl does, which is neither as PyYAML nor as YAML 1.2 would."""

import base64
import json
import math
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import yaml

from holdfast_common import ConfigError
from holdfast_common.config.text import decode_text, explain_syntax
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.workers.process import in_job

NOT_DECRYPTED = "spec.decryption is not set, or has no key that opens it"
MAX_DEPTH = 128
MAX_ALIASED_VALUES = 1_000_000
#: The service holds each in memory, where `{}` takes 25 times the room that it does as text.
MAX_VALUES = 2_000_000

_WORDS: dict[str, object] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_RESOLVED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_MERGE = object()
_NO_KEY = object()


@dataclass
class _Tally:
    aliased: int = 0


_job_tally: ContextVar[_Tally] = ContextVar("tally")


def _tally() -> _Tally:
    """Return the count of aliased values. In a worker, all the files of a job share one."""
    tally = _job_tally.get(_Tally())
    if in_job.get():
        _job_tally.set(tally)
    return tally


def refuse_too_many_values(value: object, what: str) -> None:
    if sum(map(len, _levels(value))) > MAX_VALUES:
        raise ComponentError(f"{what} has more than the limit of {MAX_VALUES} values")


def plain_scalar(text: str) -> object:
    """Convert unquoted text to the value that it means. Dates and sexagesimals stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or len(text) > 400:
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if match[1] else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(real := float(digits)):
        return int(real) if real.is_integer() and abs(real) < 2**63 else real
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(".inf or .nan has no form in JSON")
    return text


def text_of(raw: bytes, name: str) -> str:
    try:
        return decode_text(raw, name)
    except ConfigError as error:
        raise ComponentError(str(error)) from None


def read_documents(text: str, name: str) -> list[tuple[Any, int]]:
    """Parse the text, and return each document that is not empty with its first line's number."""
    if text.lstrip().startswith("{") and (found := _json_stream(text)) is not None:
        return found
    text = re.sub(r"(?m)^\ufeff", "", text)  # from files that were joined
    builder = _Builder()
    loader: Any = yaml.CSafeLoader(text)
    try:
        while (event := loader.get_event()) is not None:
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ComponentError(f"{name}:{line}: {explain_syntax(error, text, line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ComponentError(f"{name}:{line}: not valid YAML: {error.reason}") from None
    except ValueError as error:
        raise ComponentError(f"{name}:{builder.line}: {error}") from None
    return builder.documents


def read_mapping(raw: bytes, name: str) -> Json:
    """Parse a file of settings or values. An empty one is an empty mapping."""
    documents = read_documents(text_of(raw, name), name)
    if len(documents) > 1:
        raise ComponentError(f"{name}:{documents[1][1]}: a second document; only one is allowed")
    if documents and not isinstance(documents[0][0], dict):
        raise ComponentError(f"{name}:{documents[0][1]}: not a mapping")
    return dict(documents[0][0]) if documents else {}


def read_objects(text: str, name: str) -> list[Rendered]:
    return [
        rendered
        for document, line in read_documents(text, name)
        for rendered in objects_in(document, f"{name}:{line}")
    ]


def objects_in(document: object, origin: str) -> Iterator[Rendered]:
    if document == {}:
        return
    if not isinstance(document, dict):
        raise ComponentError(f"{origin}: not a Kubernetes object")
    if str(document.get("kind")).endswith("List") and isinstance(
        document.get("items", 0), list | None
    ):
        for item in document["items"] or ():
            yield from objects_in(item, origin)
        return
    for field in ("apiVersion", "kind"):
        if not document.get(field) or not isinstance(document[field], str):
            raise ComponentError(f"{origin}: not a Kubernetes object: it has no {field}")
    if isinstance(document.get("sops"), dict) and "mac" in document["sops"]:
        raise ComponentError(f"{origin}: encrypted with SOPS, but {NOT_DECRYPTED}")
    metadata = document.get("metadata")
    if not isinstance(metadata, dict):
        raise ComponentError(f"{origin}: {document['kind']} has no metadata")
    for field in ("labels", "annotations"):
        if not isinstance(metadata.get(field) or {}, dict):
            raise ComponentError(f"{origin}: metadata.{field} is not a mapping")
    yield Rendered(document, origin)


def as_yaml(obj: object) -> str:
    return str(yaml.dump(obj, Dumper=_Dumper, allow_unicode=True, width=1 << 20))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        ambiguous = _NOT_FINITE.fullmatch(text) or not isinstance(plain_scalar(text), str)
        style = "|" if "\n" in text else '"' if ambiguous else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _json_stream(text: str) -> list[tuple[Any, int]] | None:
    """Parse a stream of JSON documents.

    Returns None if it is not JSON that we can send on, so that the YAML reader may try and explain.
    """
    decoder = json.JSONDecoder(parse_float=plain_scalar, parse_constant=int)
    found, at, line = [], 0, 1
    try:
        while start := re.compile(r"\S").search(text, at):
            line += text.count("\n", at, start.start())
            value, at = decoder.raw_decode(text, start.start())
            json.dumps(value, ensure_ascii=False).encode()  # fails on half a surrogate pair
            if _depth(value) > MAX_DEPTH:
                return None
            found.append((value, line))
            line += text.count("\n", start.start(), at)
    except (ValueError, RecursionError):
        return None
    return found


def _depth(value: object) -> int:
    return sum(1 for _ in _levels(value)) - 1


def _levels(value: object) -> Iterator[list[object]]:
    """Yield the value itself, then all that are directly in it, and so on, level by level."""
    yield (level := [value])
    while holders := [item for item in level if isinstance(item, dict | list)]:
        level = [
            x
            for holder in holders
            for x in (holder.values() if isinstance(holder, dict) else holder)
        ]
        yield level


@dataclass
class _Open:
    value: Any
    anchor: str | None
    key: object = _NO_KEY


class _Builder:
    """Builds documents from the parser's events, so that neither depth nor aliases can run away."""

    def __init__(self) -> None:
        self.documents: list[tuple[Any, int]] = []
        self.line = 1
        self._first_line = 1
        self._open: list[_Open] = []
        self._anchors: dict[str, Any] = {}
        self._tally = _tally()

    def take(self, event: Any) -> None:
        kind = type(event)
        self.line = event.start_mark.line + 1
        if not self._open:
            self._first_line = self.line
        if kind is yaml.ScalarEvent:
            self._add(_scalar(event), event.anchor)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            self._check_depth(0)
            self._open.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor))
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = self._open.pop()
            self._add(done.value, done.anchor)
        elif kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise ValueError("an alias has no anchor before it; quote text that starts with *")
            self._add(self._copy(self._anchors[event.anchor], 0), None)
        elif kind is yaml.DocumentStartEvent:
            self._anchors.clear()

    def _check_depth(self, further: int) -> None:
        if len(self._open) + further >= MAX_DEPTH:
            raise ValueError(f"nested deeper than the limit of {MAX_DEPTH}")

    def _copy(self, value: Any, depth: int) -> Any:
        self._tally.aliased += 1 + (len(value) // 32 if isinstance(value, str) else 0)
        if self._tally.aliased > MAX_ALIASED_VALUES:
            raise ValueError(
                f"aliases repeat more than the limit of {MAX_ALIASED_VALUES} values in all files"
            )
        if not isinstance(value, dict | list):
            return value
        self._check_depth(depth)
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        return {
            self._copy(key, depth): self._copy(inner, depth + 1) for key, inner in value.items()
        }

    def _add(self, value: Any, anchor: str | None) -> None:
        parent = self._open[-1] if self._open else None
        is_key = parent and isinstance(parent.value, dict) and parent.key is _NO_KEY
        if value is _MERGE and (anchor or not is_key):
            value = "<<"
        if anchor:
            self._anchors[anchor] = value
        if parent is None:
            if value is not None:
                self.documents.append((value, self._first_line))
        elif isinstance(parent.value, list):
            parent.value.append(value)
        elif is_key:
            if value is None or isinstance(value, dict | list):
                raise ValueError("a key must be text; is a template action or {x} unquoted?")
            parent.key = value if value is _MERGE or isinstance(value, str) else json.dumps(value)
        else:
            key, parent.key = parent.key, _NO_KEY
            parent.value.update(_merged(value) if key is _MERGE else {key: value})


def _scalar(event: Any) -> object:
    if event.tag == "tag:yaml.org,2002:binary":
        return base64.b64decode(event.value).decode(errors="replace")
    if event.tag in _RESOLVED_TAGS or (event.tag is None and event.implicit[0]):
        return _MERGE if event.value == "<<" else plain_scalar(event.value)
    return event.value


def _merged(value: object) -> Json:
    sources = value if isinstance(value, list) else [value]
    if not all(isinstance(source, dict) for source in sources):
        raise ValueError("<< takes a mapping or a list of them")
    return {key: inner for source in reversed(sources) for key, inner in source.items()}
