"""Finding the random values in a render, and putting those that are deployed in their place."""

import copy
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.ssa.walk import Position, leaves, name_of, twins

_MOST_TRIED = 8
_WORD = re.compile(r"[A-Za-z0-9+/]+")
_PEM_BODY = re.compile(r"(?<=-----)[^-]++(?=-----END)")


def with_deployed_values(
    first: Any, second: Any, live: Any, fits: Callable[[str, str, str], bool] = lambda *_: True
) -> Any:
    """Return `first`, with the live value wherever a `second` render of the same inputs differs.

    `fits` is asked about each text, with the three values.
    """
    if first == second or live is None:
        return first
    if all(isinstance(side, dict) for side in (first, second, live)):
        return {
            name: with_deployed_values(value, second.get(name), live.get(name), fits)
            for name, value in first.items()
        }
    if all(isinstance(side, list) for side in (first, second, live)) and len(first) == len(second):
        triples = zip(first, second, _counterparts(first, second, live), strict=True)
        return [with_deployed_values(item, other, twin, fits) for item, other, twin in triples]
    if all(isinstance(side, str) for side in (first, second, live)):
        return live if fits(first, second, live) else first
    return live if type(live) is type(first) else first


def same_but_for_chance(first: str, second: str, live: str) -> bool:
    """Tell whether the live text has the words that two renders share, so no change is lost."""
    one, two, deployed = map(_words, (first, second, live))
    if len(one) == len(two):
        pairs = zip(one, two, deployed, strict=False)
        random_all_over = not any(a == b for a, b in zip(one, two, strict=True))
        return random_all_over or (
            len(deployed) == len(one) and all(a != b or a == c for a, b, c in pairs)
        )
    steady = {
        a
        for words in (zip(one, two, strict=False), zip(one[::-1], two[::-1], strict=False))
        for a, b in words
        if a == b
    }
    return steady <= set(deployed)


def _words(text: str) -> list[str]:
    """Split a text into words. A PEM body is one, since two new certificates share some lines."""
    return _WORD.findall(_PEM_BODY.sub(lambda body: "".join(_WORD.findall(body[0])), text))


def reconstructed(body: Json, live: Json, is_original: Callable[[Json], bool]) -> Json | None:
    """Find the body that was once applied, if taking some of the live values gives it exactly.

    That finds what two renders need not show, such as a date, or one of few choices. Not all
    differences can be taken, since the API server rewrites values such as `1000m`.
    """
    differences = list(_differences(body, live))
    most = len(differences)
    for size in range(most, 0 if most <= _MOST_TRIED else most - 1, -1):
        for chosen in itertools.combinations(differences, size):
            candidate = copy.deepcopy(body)
            for (*parents, last), value in chosen:
                container: Any = candidate
                for step in parents:
                    container = container[step]
                container[last] = value
            if is_original(candidate):
                return candidate
    return None


def _counterparts(first: list[Any], second: list[Any], live: list[Any]) -> Iterator[Any]:
    """Yield the live item for each of the first render's. A random name goes by position."""
    for item, other, (position, twin) in zip(first, second, twins(first, live), strict=True):
        if name_of(item) is None or name_of(item) != name_of(other):
            yield live[position.at] if position.at < len(live) else None
        else:
            yield twin if position.name is not None else None


def _differences(wanted: Json, live: Json) -> Iterator[tuple[list[str | int], object]]:
    for leaf in leaves(wanted, live):
        if type(leaf.wanted) is type(leaf.live) and leaf.wanted != leaf.live:
            yield [step.at if isinstance(step, Position) else step for step in leaf.path], leaf.live
