"""Reading the API server's refusals, and finding a way round those that have one."""

import copy
import re
from collections.abc import Collection, Iterator
from typing import Any, cast

import msgspec

from holdfast_common import ApiError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.ssa.walk import by_name, name_of

_IMMUTABLE = re.compile(
    r"immutable|(?:cannot|can not|may not|must not) (?:be )?(?:change|update|modif)"
    r"|updates to .{0,500} forbidden"
)

_Place = tuple[str | int, ...]


def is_about_immutability(error: ApiError) -> bool:
    return error.code == 422 and bool(_IMMUTABLE.search(error.message))


def without_refused_nulls(body: Json, fields: Collection[str]) -> Json | None:
    """Return the body without the nulls that were refused, or None if there are none.

    A null means "not set" where the schema has no place for one.
    """
    places = [place for place, _ in _places(body, fields) if _at(body, place) is None]
    if not places:
        return None
    body = copy.deepcopy(body)
    for *parents, last in reversed(places):
        del _at(body, parents)[last]
    return body


def unblocked(wanted: Json, live: Json, fields: Collection[str]) -> Json | None:
    """Return the live object, changed in the refused fields as far as an apply cannot do that.

    An apply cannot remove a field that it does not own, such as the default `rollingUpdate` when
    the strategy becomes `Recreate`. And it makes null of a mapping whose last key it removes.
    """
    result, counterparts = _copy_of(live), _Counterparts(wanted, live)
    chosen = set[_Place]()
    for (*parents, last), _ in _places(live, fields):
        ours = counterparts.at(parents)
        if not isinstance(ours, dict) or not isinstance(last, str):
            continue
        theirs = _at(result, parents)
        if isinstance(inner := ours.get(last), dict) and all(
            value is None for value in inner.values()
        ):
            theirs[last] = {}
        elif ours.get(last) is None and parents:
            theirs.pop(last, None)
            if (parent := tuple(parents)) not in chosen:  # it takes the new choice, once
                chosen.add(parent)
                theirs.update({k: v for k, v in ours.items() if isinstance(v, str)})
    return result if result != live else None


def with_new_choice(wanted: Json, live: Json, fields: Collection[str]) -> Json | None:
    """Switch a union, such as a volume's source, to the new member that the refusal names."""
    result, counterparts = live, _Counterparts(wanted, live)
    members: dict[str, list[str]] = {}
    for parent, _, last in (field.rpartition(".") for field in fields):
        members.setdefault(parent, []).append(last)
    for place, field in _places(live, members):
        ours = counterparts.at(place)
        if not isinstance(ours, dict) or not isinstance(_at(live, place), dict):
            continue
        if chosen := {name: ours[name] for name in members[field] if name in ours}:
            result = _copy_of(live) if result is live else result
            theirs = _at(result, place)
            for name in [k for k, v in theirs.items() if isinstance(v, dict) and k not in ours]:
                del theirs[name]
            theirs.update(chosen)
    return result if result != live else None


def _copy_of(live: Json) -> Json:
    """Copy an object. `deepcopy` is slower, as its table outgrows the processor's caches."""
    return cast(Json, msgspec.to_builtins(live))


def _places(
    value: Any, fields: Collection[str], text: str = "", place: _Place = ()
) -> Iterator[tuple[_Place, str]]:
    """Yield each of these fields with its place, found by matching since names may have dots."""
    if place and (field := text.lstrip(".")) in fields:
        yield place, field
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _places(inner, fields, f"{text}.{name}", (*place, name))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _places(item, fields, f"{text}[{at}]", (*place, at))


def _at(value: Any, place: Collection[str | int]) -> Any:
    for step in place:
        value = value[step]
    return value


class _Counterparts:
    def __init__(self, wanted: Json, live: Json) -> None:
        self._wanted = wanted
        self._live = live
        #: The manifest's lists by their `id`, each indexed on first use.
        self._named: dict[int, dict[object, Any]] = {}

    def at(self, place: Collection[str | int]) -> Any:
        """Return what the manifest has at this place of the live object, matching items by name."""
        wanted: Any = self._wanted
        live: Any = self._live
        for step in place:
            live = live[step]
            if isinstance(step, str):
                wanted = wanted.get(step) if isinstance(wanted, dict) else None
            elif isinstance(wanted, list):
                if id(wanted) not in self._named:
                    self._named[id(wanted)] = by_name(wanted)
                wanted = self._named[id(wanted)].get(name_of(live))
            else:
                return None
        return wanted
