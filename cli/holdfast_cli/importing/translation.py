"""One object's translation, and a reader of its fields that lets none pass unnoticed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from holdfast_common import Key
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.engine_facade import check_component, check_set
from holdfast_component_reconciler.facade import (
    API_VERSION,
    IGNORE_FIELDS,
    SET_API_VERSION,
    ComponentError,
    as_yaml,
)

T = TypeVar("T")
_OUR_SECTIONS = "kustomize", "postBuild"
_TYPE_NAMES = {
    str: "text",
    bool: "true or false",
    int: "a number",
    list: "a list",
    dict: "a mapping",
}


class Place(NamedTuple):
    """An object of the other tool."""

    kind: str
    key: Key

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def place_of(obj: Json) -> Place:
    return Place(obj["kind"], key_of(obj))


@dataclass
class Translation:
    """What has become of one object."""

    obj: Json
    #: The Component's name, or "" if the object gives none.
    name: str = ""
    spec: Json = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    #: What is not translated, each with its place and what to do.
    left: list[str] = field(default_factory=list)
    #: What is translated, but works a little differently.
    notes: list[str] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return place_of(self.obj)

    @property
    def key(self) -> Key:
        return self.place.key._replace(name=self.name)

    @property
    def component(self) -> Json | None:
        """The Component or set, suspended while anything is left, to deploy nothing wrong."""
        if not self.name or not (self.is_set or self.spec.get("sourceRef")):
            return None
        metadata = compact({**self.key._asdict(), "annotations": self.annotations})
        spec = compact(self.spec | ({"suspend": True} if self.left else {}))
        version, kind = (
            (SET_API_VERSION, "ComponentSet") if self.is_set else (API_VERSION, "Component")
        )
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    @property
    def is_set(self) -> bool:
        return "template" in self.spec

    def check(self) -> None:
        """Withhold a Component that the service would refuse, such as for a password in a URL."""
        try:
            if component := self.component:
                (check_set if self.is_set else check_component)(component)
        except ComponentError as error:
            self.left.append(f"it gives no valid Component: {error}")
            self.spec = {}

    def add_overlay(self, name: str, entries: Json) -> None:
        """Add labels or annotations for each object."""
        overlay = self.spec.setdefault("kustomize", {})
        overlay[name] = overlay.get(name, {}) | entries


def compact(fields: Json) -> Json:
    """Leave out what is unset or empty. False and the mappings of users' own values stay."""
    inner = ((k, compact(v) if k in _OUR_SECTIONS and v else v) for k, v in fields.items())
    return {name: value for name, value in inner if value not in (None, "", [], {})}


class Fields:
    """A mapping in an object's spec. What nobody has read from it is reported by `finish`."""

    def __init__(self, given: Json, path: str, translation: Translation) -> None:
        self._unread, self._path, self._translation = dict(given), path, translation
        self._inner: list[Fields] = []

    @classmethod
    def of_spec(cls, obj: Json, translation: Translation) -> "Fields":
        """Read an object's spec. That of a source is reported with the object that uses it."""
        path = "spec" if obj is translation.obj else f"{place_of(obj)}: spec"
        return cls(spec if isinstance(spec := obj.get("spec"), dict) else {}, path, translation)

    def __contains__(self, name: str) -> bool:
        return self._unread.get(name) is not None

    def take(self, name: str, default: T) -> T:
        """Read a field, which must have the type of its default."""
        if (value := self._unread.pop(name, None)) is None:
            return default
        if type(value) is not type(default):
            self.report(name, f"it is not {_TYPE_NAMES[type(default)]}; mend that")
            return default
        return value

    def anything(self, name: str, default: object) -> object:
        """Read a field that may have one of several types."""
        return self._unread.pop(name, default)

    def text(self, name: str) -> str:
        return self.take(name, "")

    def flag(self, name: str) -> bool:
        return self.take(name, default=False)

    def mapping(self, name: str) -> Json:
        return self.take(name, Json())

    def items(self, name: str, of: type = dict) -> list[Any]:
        listed = self.take(name, list[Any]())
        if not all(isinstance(item, of) for item in listed):
            self.report(name, f"an entry is not {_TYPE_NAMES[of]}; mend that")
            return []
        return listed

    def section(self, name: str) -> "Fields":
        return self._within(self.mapping(name), name)

    def sections(self, name: str) -> Iterator["Fields"]:
        return (self._within(item, f"{name}[{at}]") for at, item in enumerate(self.items(name)))

    def skip(self, *names: str) -> None:
        """Pass fields that ask for what Holdfast does anyway."""
        for name in names:
            self._unread.pop(name, None)

    def report(self, name: str, advice: str) -> None:
        self.skip(name)
        self._translation.left.append(f"{self._path}.{name}: {advice}")

    def note(self, name: str, text: str) -> None:
        self.skip(name)
        self._translation.notes.append(f"{self._path}.{name}: {text}")

    def refuse(self, name: str, advice: str, *harmless: object) -> None:
        """Report a field if it is set, unless to a harmless value."""
        if self._unread.pop(name, None) not in (None, False, "", [], {}, *harmless):
            self.report(name, advice)

    def differs(self, name: str, text: str) -> None:
        """Note a field if it is set."""
        if self._unread.pop(name, None):
            self.note(name, text)

    def finish(self) -> None:
        for name in list(self._unread):
            self.refuse(name, "Holdfast has nothing like it; go without it, or keep this object")
        for inner in self._inner:
            inner.finish()

    def _within(self, given: Json, name: str) -> "Fields":
        self._inner.append(inner := Fields(given, f"{self._path}.{name}", self._translation))
        return inner


@dataclass
class Estate:
    """The other tool's objects, and what is known beside them."""

    objects: dict[Place, Json] = field(default_factory=dict)
    #: The URL of the checkout that they were read from.
    origin: str = ""
    #: Its tags and its branches.
    tags: frozenset[str] = frozenset()
    branches: frozenset[str] = frozenset()
    #: The Components that exist, each with the object that it was taken over from, or "".
    components: dict[Key, str] = field(default_factory=dict)

    def of_kind(self, *kinds: str) -> list[Json]:
        return [obj for place, obj in self.objects.items() if place.kind in kinds]


def ignoring(targets: list[tuple[Json, list[str]]], fields: Fields, name: str) -> list[Json]:
    """Build the patches that leave fields to others. Each target has JSON pointers."""
    kinds = [target.get("kind") for target, _ in targets]
    names = [(target.get("kind"), target.get("name")) for target, _ in targets]
    overlap = len(set(names)) < len(names) or any(
        not kind or (not named and kinds.count(kind) > 1) for kind, named in names if len(names) > 1
    )
    paths = [[_path_of(pointer) for pointer in pointers] for _, pointers in targets]
    if overlap or not all(path for listed in paths for path in listed):
        fields.report(name, f"annotate the objects with {IGNORE_FIELDS} instead")
        return []
    return [
        {"target": target, "patch": as_yaml(_annotating(",".join(listed)))}
        for (target, _), listed in zip(targets, paths, strict=True)
        if listed
    ]


def _annotating(paths: str) -> Json:
    metadata = {"name": "any", "annotations": {IGNORE_FIELDS: paths}}
    return {"apiVersion": "v1", "kind": "Any", "metadata": metadata}


def _path_of(pointer: str) -> str:
    """Translate a JSON pointer, or return "" if it counts a list's items or names too much."""
    steps = [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
    too_much = not steps or (steps[0] == "metadata" and len(steps) < 3)
    if too_much or any(re.fullmatch(r"\d*|.*[,'].*", step) for step in steps):
        return ""
    return "".join(f".{s}" if s.isidentifier() else f"['{s}']" for s in steps).lstrip(".")
