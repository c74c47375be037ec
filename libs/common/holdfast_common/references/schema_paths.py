"""Which paths a kind's OpenAPI schema allows, and which of them a mistaken one is nearest to."""

import collections
import difflib
import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from holdfast_common.field_paths import Every
from holdfast_common.kube.objects import Json
from holdfast_common.kube.openapi import alternatives
from holdfast_common.references.paths import MOST_STEPS

Steps = tuple[str | Every, ...]

TEXT = frozenset({"string"})
SCALAR = frozenset({"string", "boolean", "integer"})
_MOST_VISITED = 50_000
_MOST_COMPARED = 50


@dataclass(frozen=True)
class Schema:
    """A kind's OpenAPI schema."""

    root: Json
    #: What `$ref` may name.
    named: Json

    def allows(self, steps: Steps, types: frozenset[str] = TEXT) -> bool:
        """Tell whether an object can have a value of one of these types there."""
        level = self._expand([self.root])
        for step in steps:
            if isinstance(step, Every):
                inner = [option.get("items") for option in level]
            else:
                inner = [
                    option.get("properties", {}).get(step, option.get("additionalProperties"))
                    for option in level
                ]
            if not (found := [child for child in inner if isinstance(child, dict)]):
                return _is_open(level)
            level = self._expand(found)
        declared = {option["type"] for option in level if "type" in option}
        return not declared or bool(declared & types)

    def nearest(self, steps: Steps, types: frozenset[str] = TEXT) -> str | None:
        own, last = set(steps), steps[-1] if isinstance(steps[-1], str) else "key"
        alike = heapq.nsmallest(
            _MOST_COMPARED, self.leaves(types, last), key=lambda leaf: len(own ^ set(leaf))
        )
        return next(
            iter(difflib.get_close_matches(spelled(steps), map(spelled, alike), 1, 0)), None
        )

    def leaves(self, types: frozenset[str] = TEXT, map_key: str = "key") -> Iterator[Steps]:
        """Yield the paths to values of these types, shortest first. A schema may be recursive."""
        waiting = collections.deque[tuple[Steps, Json]]([((), self.root)])
        for _ in range(_MOST_VISITED):
            if not waiting:
                return
            steps, schema = waiting.popleft()
            if len(steps) > MOST_STEPS:
                return
            level = self._expand([schema])
            if any(option.get("type") in types for option in level):
                yield steps
            for option in level:
                below: list[tuple[str | Every, object]] = [
                    *option.get("properties", {}).items(),
                    (Every(), option.get("items")),
                    (map_key, option.get("additionalProperties")),
                ]
                waiting += (((*steps, s), inner) for s, inner in below if isinstance(inner, dict))

    def _expand(self, level: Sequence[Json]) -> list[Json]:
        return list(alternatives(level, self.named, items=False))


def _is_open(level: Sequence[Json]) -> bool:
    """Tell whether the API server keeps fields here that the schema does not name."""
    if any(
        option.get("x-kubernetes-preserve-unknown-fields")
        or option.get("additionalProperties") is True
        for option in level
    ):
        return True
    return not any(
        option.get("type", "object") != "object"
        or option.keys() & {"properties", "additionalProperties"}
        for option in level
    )


def spelled(steps: Steps) -> str:
    def one(step: str | Every) -> str:
        if isinstance(step, Every):
            return "[*]"
        return f".{step}" if re.fullmatch(r"[\w-]+", step) else f'["{step}"]'

    return "".join(map(one, steps)).removeprefix(".")
