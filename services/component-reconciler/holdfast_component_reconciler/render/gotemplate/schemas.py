"""Making a values.schema.json safe for helm, which would load any file or URL that it names."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, urldefrag, urljoin

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Content
from holdfast_component_reconciler.render.notes import Notes
from holdfast_component_reconciler.render.yaml.documents import text_of

_BUILT_IN_DRAFT = re.compile(
    r"https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?"
)
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_DATA = re.compile(r"(?<!/properties)/(const|enum)(/|$)")
_NAMES = re.compile(r"/(properties|patternProperties|definitions|\$defs)$")
_LARGEST = 5 << 20
_BASE = "file:///values.schema.json"
_QUOTED_VALUE = re.compile(r"': '.*' (?:(does not match pattern)|(is not valid [\w-]+).*)")
_NUMBER = re.compile(r"(imum|multipleOf): got .*, want")


def self_contained(content: Content, name: str, notes: Notes) -> bytes:
    """Rewrite a schema so that each reference points into the file, or else allows any value."""
    if files.size_of(content) > _LARGEST:
        raise ComponentError(f"{name}: helm takes no file of more than 5 MiB")
    if not (text := text_of(files.read(content), name)).strip():
        return b""
    try:
        schema = json.loads(text)
        mappings = list(_mappings(schema, "", _BASE))
        if outside := _localize(mappings):
            _loosen(mappings)
            notes.warnings.append(
                f"{name}: values are not checked against {join_truncated(sorted(outside))}, "
                "since a $ref is followed only within the file"
            )
        return json.dumps(schema, separators=(",", ":")).encode()
    except (ValueError, RecursionError) as error:
        raise ComponentError(f"{name}: not a JSON schema: {error}") from None


def without_values(complaint: str) -> str:
    """Remove refused values from a schema error. Masking would miss the form that helm quotes."""
    if "don't meet the specifications of the schema" not in complaint:
        return complaint
    return _NUMBER.sub(r"\1: want", _QUOTED_VALUE.sub(r"': the value \1\2", complaint))


def _mappings(value: object, pointer: str, base: str) -> Iterator[tuple[Json, str, str]]:
    """Yield each mapping with its pointer and base address, even in data, which a $ref may name."""
    if isinstance(value, dict):
        base = urldefrag(urljoin(base, _id_of(value, pointer))).url
        yield value, pointer, base
        for key, inner in value.items():
            step = quote(key.replace("~", "~0").replace("/", "~1"), safe="$", errors="replace")
            yield from _mappings(inner, f"{pointer}/{step}", base)
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _mappings(item, f"{pointer}/{at}", base)


def _id_keys(mapping: Json, pointer: str) -> list[str]:
    keys = ["$id"] if _DATA.search(pointer) else ["$id", "id"]
    return [key for key in keys if isinstance(mapping.get(key), str)]


def _id_of(mapping: Json, pointer: str) -> str:
    return next((mapping[key] for key in _id_keys(mapping, pointer)), "")


def _loosen(mappings: list[tuple[Json, str, str]]) -> None:
    """Drop `not` and `if`, and turn `oneOf` into `anyOf`.

    Under these keywords, a subschema that allows any value could refuse a valid one.
    """
    for mapping, pointer, _ in mappings:
        if not _DATA.search(pointer) and not _NAMES.search(pointer):
            if "oneOf" in mapping:
                mapping.setdefault("anyOf", mapping.pop("oneOf"))
            for keyword in ("not", "if"):
                mapping.pop(keyword, None)


def _localize(mappings: list[tuple[Json, str, str]]) -> set[str]:
    """Make the references local, in place, and return those that lead outside the document."""
    places = {(_BASE, ""): ""}
    for mapping, pointer, base in mappings:
        anchors = mapping.get("$anchor"), mapping.get("$dynamicAnchor")
        for anchor in ("", urldefrag(_id_of(mapping, pointer)).fragment, *anchors):
            if isinstance(anchor, str):
                places.setdefault((base, anchor), pointer)
    outside = set()
    for mapping, pointer, base in mappings:
        for key in _id_keys(mapping, pointer):
            del mapping[key]
        draft = mapping.get("$schema")
        if isinstance(draft, str) and (pointer or not _BUILT_IN_DRAFT.fullmatch(draft)):
            del mapping["$schema"]
        for key in (
            reference for reference in _REFERENCES if isinstance(mapping.get(reference), str)
        ):
            address, fragment = urldefrag(mapping[key])
            inner = fragment if fragment.startswith("/") else ""
            place = places.get((urljoin(base, address), "" if inner else fragment))
            if place is None:
                outside.add(mapping.pop(key))
            else:
                mapping[key] = f"#{place}{inner}"
    return outside
