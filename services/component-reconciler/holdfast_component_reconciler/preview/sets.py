"""Previewing a ComponentSet: its members, and how they differ from other ones."""

import contextlib
import copy
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from holdfast_common.kube.objects import Json, annotations_of, labels_of
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.inventory import Id, Item
from holdfast_component_reconciler.api.membership import BRAKES
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.preview.checkout import Checkout
from holdfast_component_reconciler.preview.comparison import ObjectDiff, ShownChange, shown
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.sets.pins import Pins

_KEPT = "it is no longer generated, and stays until holdfast prune confirms it"


@dataclass(frozen=True)
class SetSide:
    """A set's members, as manifests."""

    members: dict[Id, Json]
    #: The source's revision.
    revision: str = ""
    notes: tuple[str, ...] = ()
    #: The checkout stands for one of its sources.
    local: bool = False


@dataclass(frozen=True)
class CheckoutPins:
    """Leaves the sources that a checkout stands for without a pin, and asks the others."""

    pins: Pins
    checkout: Checkout | None

    async def pin(self, source: PolledReference) -> Artifact | None:
        is_local = self.checkout and self.checkout.stands_for(source)
        return None if is_local else await self.pins.pin(source)

    def files(
        self, source: PolledReference, pin: Artifact | None
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        if self.checkout and not pin:
            return contextlib.nullcontext(self.checkout.folder)
        return self.pins.files(source, pin)


def compare_members(
    before: dict[Id, Json], after: dict[Id, Json], secrets: Collection[str]
) -> list[ShownChange]:
    """Show which members would come, change and go. `before` may have live Components."""
    changes = []
    for id_, body in after.items():
        item = Item.found(id_, "")
        if id_ not in before:
            changes.append(ObjectDiff("create", item, None, body))
        elif (old := _like(before[id_], body)) != body:
            changes.append(ObjectDiff("change", item, old, body))
    gone = (id_ for id_ in before if id_ not in after)
    changes += (ObjectDiff("retain", Item.found(id_, ""), None, None, _KEPT) for id_ in gone)
    return shown(changes, Redactor(secrets))


def _like(old: Json, wanted: Json) -> Json:
    """Take from a live member what the set leaves alone, and the pins that `wanted` lacks."""
    if "uid" not in old["metadata"]:
        return old
    metadata = dict(wanted["metadata"])
    for name, given in (("labels", labels_of(old)), ("annotations", annotations_of(old))):
        if name in metadata:
            metadata[name] = {key: given[key] for key in metadata[name] if key in given}
    spec = {k: v for k, v in old["spec"].items() if k in wanted["spec"] or k not in BRAKES}
    spec = copy.deepcopy(spec)
    for theirs, ours in zip(_sources_in(spec), _sources_in(wanted["spec"]), strict=False):
        _unpin(theirs, ours)
    return wanted | {"metadata": metadata, "spec": spec}


def _sources_in(spec: Json) -> list[Json]:
    files = (file["git"] for file in spec.get("valuesFiles", ()) if "git" in file)
    return [*spec["sourceRef"].values(), *files]


def _unpin(theirs: Json, ours: Json) -> None:
    """Make a pinned source read like ours, if a checkout stands for ours."""
    if "commit" in theirs and "commit" not in ours and theirs.get("url") == ours.get("url"):
        del theirs["commit"]
        theirs |= {name: ours[name] for name in ("branch", "tag", "semver") if name in ours}
