"""Telling from managedFields who has edited a field. Whoever changes one becomes its owner."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.ssa import field_sets
from holdfast_component_reconciler.ssa.list_items import Keys


class ListItem(NamedTuple):
    """A step into a list: a manifest's item and its position."""

    position: int
    value: Any


#: The way to a field: names, and the manifest's items of lists.
Steps = tuple[str | ListItem, ...]


class Edit(NamedTuple):
    """A field that was changed, and the manager that changed it."""

    path: str
    #: Empty if nobody owns the field, as after its removal.
    editor: str


class FieldOwners:
    """Finds the other manager that owns a field of one live object."""

    def __init__(self, live: Json) -> None:
        others = (entry for entry in field_sets.entries(live) if entry.get("manager") != OPERATOR)
        # Several own a field only if they agree on its value. The first of them has changed it.
        self._entries = sorted(others, key=lambda entry: entry.get("time", ""))
        self._keys: dict[int, Keys] = {}

    def edit_at(self, steps: Steps) -> Edit:
        path = "".join(
            f".{step}" if isinstance(step, str) else f"[{step.position}]" for step in steps
        )
        owners = (
            entry for entry in self._entries if self._owns(entry.get("fieldsV1") or {}, steps)
        )
        return Edit(path.lstrip("."), next((owner.get("manager", "") for owner in owners), ""))

    def _owns(self, fields: Json, steps: Steps) -> bool:
        for step in steps:
            name = f"f:{step}" if isinstance(step, str) else self._name_of(step, fields)
            if name not in fields:
                return False
            if not (fields := fields[name]):  # it is owned as a whole
                break
        return True

    def _name_of(self, item: ListItem, fields: Json) -> str:
        if id(fields) not in self._keys:
            self._keys[id(fields)] = Keys(fields)
        return next((name for name, _ in self._keys[id(fields)].of(item.value)), "")


def in_words(edits: Iterable[Edit]) -> str:
    by_editor: dict[str, list[str]] = {}
    for path, editor in edits:
        by_editor.setdefault(editor or "someone", []).append(path)
    told = [f"{who} changed {join_truncated(paths)}" for who, paths in by_editor.items()]
    return join_truncated(told, "; ")
