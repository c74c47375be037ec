"""What `healthCheckExprs` mean: which entry is for an object, and what it says of that."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.spec import HealthCheck
from holdfast_component_reconciler.health import cel
from holdfast_component_reconciler.health.kstatus import CURRENT, Health, with_condition
from holdfast_component_reconciler.settings import DefaultHealthCheck


class Entry(NamedTuple):
    """The expressions that judge the objects of one kind or group."""

    #: Where it was written, for messages.
    name: str
    group: str
    #: Empty for all kinds of the group.
    kind: str
    in_progress: str
    failed: str
    current: str

    @property
    def expressions(self) -> Iterator[tuple[str, str]]:
        """The expressions with their fields' names, in the order in which they are tried."""
        optional = ("inProgress", self.in_progress), ("failed", self.failed)
        yield from (pair for pair in optional if pair[1])
        yield "current", self.current


def entries_of(listed: Iterable[HealthCheck | DefaultHealthCheck], name: str) -> tuple[Entry, ...]:
    return tuple(
        Entry(
            f"{name}[{at}]",
            check.api_version.rpartition("/")[0],
            check.kind,
            check.in_progress,
            check.failed,
            check.current,
        )
        for at, check in enumerate(listed)
    )


class Entries:
    """Layers of entries, in which the one for an object's kind can be found."""

    def __init__(self, *layers: Sequence[Entry]) -> None:
        """Index the layers. An earlier one wins, and within one a kind wins over its group."""
        self._layers = [
            {(entry.group, entry.kind): entry for entry in layer} for layer in layers if layer
        ]

    def find(self, group: str, kind: str) -> Entry | None:
        found = (layer.get((group, kind)) or layer.get((group, "")) for layer in self._layers)
        return next(filter(None, found), None)


def first_fault(entries: Sequence[Entry]) -> str:
    """Say which entry is wrong, where and why, or return "" if none is."""
    taken: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        if (first := taken.setdefault((entry.group, entry.kind), entry)) is not entry:
            return f"{entry.name} is for the same group and kind as {first.name}"
        for field, expression in entry.expressions:
            if fault := cel.fault_of(expression) if expression.strip() else "it is empty":
                return f"{entry.name}.{field} is not a valid expression: {fault}"
    return ""


def evaluate(entry: Entry, encoded: bytes) -> Health:
    """Judge an object by the first expression that is true. An undecided one ends the search."""
    obj: Json = json.loads(encoded, parse_int=_number)
    for field, expression in entry.expressions:
        name = f"{entry.name}.{field}"
        try:
            if not cel.is_true(expression, obj):
                continue
        except cel.NotYet as missing:
            return Health("InProgress", f"{name} reads {missing}, which is not there yet")
        except cel.Undecided as error:
            return Health("Unknown", f"{name} cannot be evaluated: {error}")
        if field == "current":
            return CURRENT
        health = Health("Failed" if field == "failed" else "InProgress", f"{name} is true")
        return with_condition(health, obj, cel.words_of(expression))
    health = Health("InProgress", f"{entry.name}.current is not true yet")
    return with_condition(health, obj, cel.words_of(entry.current))


def _number(digits: str) -> int | float:
    """Parse an integer, or a float if it is too large for CEL.

    The API server writes a large float without a point.
    """
    return number if -(2**63) <= (number := int(digits)) < 2**63 else float(digits)
