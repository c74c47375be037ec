"""Reading a Component's status, whichever release has written it.

Earlier releases kept machine state as sentences in conditions. Those are parsed here and nowhere
else. The next write of that status has it as `Bookkeeping`.
"""

import re
from collections.abc import Mapping
from datetime import datetime

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.bookkeeping import (
    Bookkeeping,
    HelmRelease,
    RenderedAs,
    StoredInventory,
    StoredRevision,
)
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.status import Condition, Status

#: The types of the conditions that had state, and of one that is no longer written.
_RELEASED_TYPES = "Stored", "InventoryStored", "HelmRelease", "Adopting", "DeleteHooks"
_DROPPED_TYPE = "PruneUnchecked"
_REVISION = re.compile(
    r"revision (\d+) (?:was not stored|has the digest sha256:([0-9a-f]{64})\. It was rendered as "
    r"(install|upgrade) (\d+), with (\d+) objects deployed before it"
    r"(?:\. It is kept in memory only: (.*))?)",
    re.DOTALL,
)
_INVENTORY = re.compile(r"the list of all (\d+) objects has the digest sha256:([0-9a-f]{64})")
_HELM_RELEASE = re.compile(r"revision (\d+) continues revision (\d+) of the Helm release")
_WANTED = "waiting for the objects whose UIDs end in: "


def read_status(obj: Json) -> Status:
    """Parse a status. One that does not fit the schema counts as empty, and is written anew."""
    try:
        status = msgspec.convert(obj.get("status") or {}, Status)
    except msgspec.ValidationError:
        return Status()
    conditions = {condition.type: condition for condition in status.conditions}
    if "Bookkeeping" in conditions or conditions.keys().isdisjoint(_RELEASED_TYPES):
        return status
    state, since = _bookkeeping_in(conditions), status.conditions[-1].last_transition_time
    recorded = Condition("Bookkeeping", "True", "Recorded", state.encode(), since)
    status = status.without_condition(_DROPPED_TYPE)
    return status if state == Bookkeeping() else status.with_condition(recorded)


def with_unstored_revision(status: Status, inventory: Inventory, now: datetime) -> Status:
    """Record that release 0.1.0, which stored no revisions, has applied the current one.

    Its status shows that only until the state changes.
    """
    applied = status.state == "Ready" or status.processing_since
    ours = status.processing_digest and not is_upstreams(status.processing_digest)
    if applied and ours and len(inventory) and not status.stored_revision:
        return status.with_stored_revision(StoredRevision(status.revision), now)
    return status


def _bookkeeping_in(conditions: Mapping[str, Condition]) -> Bookkeeping:
    found = (conditions.get(name, Condition()) for name in _RELEASED_TYPES)
    stored, inventory, helm, adopting, hooks = found
    listed, release = _INVENTORY.fullmatch(inventory.message), _HELM_RELEASE.fullmatch(helm.message)
    set_aside = helm.status == "True"
    return Bookkeeping(
        running=_revision_in(stored.message),
        inventory=StoredInventory(int(listed[1]), listed[2]) if listed else None,
        helm_release=HelmRelease(int(release[1]), int(release[2]), set_aside) if release else None,
        wanted_uids=tuple(adopting.message.removeprefix(_WANTED).split()),
        deletion_stage=hooks.reason,
    )


def _revision_in(message: str) -> StoredRevision | None:
    if not (found := _REVISION.fullmatch(message)):
        return None
    if not found[2]:
        return StoredRevision(int(found[1]))
    rendered_as = RenderedAs(int(found[4]), found[3] == "install")
    return StoredRevision(int(found[1]), found[2], int(found[5]), found[6] or "", rendered_as)
