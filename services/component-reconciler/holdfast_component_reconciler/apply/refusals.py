"""Reading the API server's refusals: which have a way round, and what to tell users of the rest."""

import copy
import re
from collections.abc import Collection, Iterator
from typing import Any

from holdfast_common import ApiError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import some_of
from holdfast_component_reconciler.api.inventory import CLAIM, CRD, NAMESPACE, Item
from holdfast_component_reconciler.apply import ownership
from holdfast_component_reconciler.apply.drift import covers

_LONGEST_COMPLAINT = 600
_IMMUTABLE = re.compile(
    r"immutable|(?:cannot|can not|may not|must not) (?:be )?(?:change|update|modif)"
    r"|updates to .* forbidden"
)

_Place = tuple[str | int, ...]


def is_about_immutability(error: ApiError) -> bool:
    return error.code == 422 and bool(_IMMUTABLE.search(error.message))


def without_refused_nulls(body: Json, fields: Collection[str]) -> Json | None:
    """A null means "not set" where the schema has no place for one. None if none was refused."""
    places = [place for place, value in _named(body, fields) if value is None]
    if not places:
        return None
    body = copy.deepcopy(body)
    for *parents, last in reversed(places):
        del _at(body, parents)[last]
    return body


def unblocked(wanted: Json, live: Json, fields: Collection[str]) -> Json | None:
    """The live object, changed in the refused fields as far as an apply cannot change it.

    An apply cannot remove a field that it does not own, such as the default `rollingUpdate` when
    the strategy becomes `Recreate`. And it makes null of a mapping whose last key it removes.
    """
    result = copy.deepcopy(live)
    for (*parents, last), _ in _named(live, fields):
        ours = _counterpart(wanted, live, parents)
        if not isinstance(ours, dict) or not isinstance(last, str):
            continue
        theirs = _at(result, parents)
        if isinstance(inner := ours.get(last), dict) and all(e is None for e in inner.values()):
            theirs[last] = {}
        elif ours.get(last) is None and parents:
            theirs.pop(last, None)
            theirs.update({k: v for k, v in ours.items() if isinstance(v, str)})  # the new choice
    return result if result != live else None


def with_new_choice(wanted: Json, live: Json, fields: Collection[str]) -> Json | None:
    """For a union that is refused by the name of the new member, such as a volume's source."""
    result = copy.deepcopy(live)
    for parent, _, last in (each.rpartition(".") for each in fields):
        for place, theirs in _named(result, [parent]):
            if isinstance(ours := _counterpart(wanted, live, place), dict) and last in ours:
                for name in [k for k, v in theirs.items() if isinstance(v, dict) and k not in ours]:
                    del theirs[name]
                theirs[last] = ours[last]
    return result if result != live else None


def complaint(text: str, error: ApiError, item: Item, wanted: Json, live: Json | None) -> str:
    """`text` is the error's, masked. The API server may quote a whole Pod template in it."""
    half = _LONGEST_COMPLAINT // 2
    if len(text) > _LONGEST_COMPLAINT:
        text = f"{text[:half].rpartition(' ')[0]} [...] {text[-half:].partition(' ')[2]}"
    if "duplicate entries for key" in error.message:
        return f"{text}. Remove the duplicate, or use the update policy replace, which takes it"
    cleared = live and not is_about_immutability(error) and unblocked(wanted, live, error.fields)
    if live and cleared and (others := ownership.losers(live, cleared)):
        return f"{text}. That field is left as it is, since {some_of(others)} has set it"
    if not live or not is_about_immutability(error) or item.id.type in (CRD, NAMESPACE):
        return text
    spec = wanted.get("spec")
    if "spec" in error.fields and isinstance(spec, dict):  # then the API server names no field
        changed = [f"spec.{k}" for k, v in spec.items() if not covers(v, live["spec"].get(k))]
        text += f". The manifest changes {some_of(changed)}" if changed else ""
    loss = ", which loses its data" if item.id.type == CLAIM else ""
    return f"{text}. If it has to change, the update policy recreate replaces the object{loss}"


def _named(
    value: Any, fields: Collection[str], text: str = "", place: _Place = ()
) -> Iterator[tuple[_Place, Any]]:
    """The places and values of these fields, found by matching since names may contain dots."""
    if place and text.lstrip(".") in fields:
        yield place, value
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _named(each, fields, f"{text}.{name}", (*place, name))
    elif isinstance(value, list):
        for at, each in enumerate(value):
            yield from _named(each, fields, f"{text}[{at}]", (*place, at))


def _at(value: Any, place: Collection[str | int]) -> Any:
    for step in place:
        value = value[step]
    return value


def _counterpart(wanted: Any, live: Any, place: Collection[str | int]) -> Any:
    """What the manifest has at this place of the live object. Lists' items are matched by name."""
    for step in place:
        live = live[step]
        if isinstance(step, str):
            wanted = wanted.get(step) if isinstance(wanted, dict) else None
        elif isinstance(wanted, list) and isinstance(live, dict) and "name" in live:
            named = (e for e in wanted if isinstance(e, dict) and e.get("name") == live["name"])
            wanted = next(named, None)
        else:
            return None
    return wanted
