"""The limits that stop a prune which looks like an accident."""

import re
from typing import NamedTuple

from holdfast_component_reconciler.api.bookkeeping import StoredRevision
from holdfast_component_reconciler.api.inventory import DATA_HOLDERS, READY, Inventory, Item
from holdfast_component_reconciler.api.names import (
    ALLOW_EMPTY,
    CONFIRM_PRUNE,
    PRUNE_LIMIT,
)
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.plan.planner import still_rendered


def refuse_empty(component: Component, rendered: int, inventory: Inventory) -> None:
    allowed = component.annotations.get(ALLOW_EMPTY, "false")
    if allowed not in ("true", "false"):
        raise ComponentError(f'{ALLOW_EMPTY} must be "true" or "false"')
    if rendered or allowed == "true":
        return
    if len(inventory):
        raise ComponentError(
            f"the source renders no object, so none of {len(inventory)} is pruned; "
            f"the annotation {ALLOW_EMPTY}=true would prune them"
        )
    raise ComponentError(
        "the source renders no object, so spec.path may be wrong. "
        f"If that is meant, set the annotation {ALLOW_EMPTY}=true"
    )


class PruneLimit(NamedTuple):
    """How much one revision may prune without confirmation."""

    percent: int
    #: Nobody has chosen it, so it spares everyday work.
    is_default: bool = False


_DEFAULT_LIMIT = PruneLimit(50, is_default=True)
#: This many objects never reach the default limit.
_FEW = 5


def configured_limit(percent: int | None) -> PruneLimit:
    return _DEFAULT_LIMIT if percent is None else PruneLimit(percent)


def prune_limit(component: Component, configured: int | None) -> PruneLimit:
    if (given := component.annotations.get(PRUNE_LIMIT)) is None:
        return configured_limit(configured)
    if not re.fullmatch(r"(100|[0-9]{1,2})%", given):
        raise ComponentError(f"{PRUNE_LIMIT} is {given!r}, not a percentage such as 30%")
    return PruneLimit(int(given[:-1]))


def unconfirmed_prune(
    component: Component, inventory: Inventory, limit: PruneLimit, status: Status
) -> str:
    """Return why the prune has to wait for confirmation, or "" if it need not."""
    doomed = [item.id for item in _unpassed(inventory) if not item.is_orphaned(deleting=False)]
    doomed = [id_ for id_ in doomed if not (status.rollback and id_.type in DATA_HOLDERS)]
    running = status.stored_revision
    before = max(running.objects_before, len(doomed)) if running else len(inventory)
    confirmed = component.annotations.get(CONFIRM_PRUNE) == str(status.revision)
    # A rollback returns to what has run before, and an empty render has been allowed expressly.
    meant = status.rollback or len(inventory) == len(inventory.obsolete)
    # What failed revisions have added since, such as a ConfigMap with a hash each, is no loss.
    lost = min(len(doomed), (running and running.objects_before) or len(doomed))
    everyday = limit.is_default and (meant or lost <= _FEW)
    if confirmed or everyday or 100 * len(doomed) <= limit.percent * before:
        return ""
    return (
        f"pruning {len(doomed)} of {before} objects is over the limit of {limit.percent}%; "
        f"the annotation {CONFIRM_PRUNE}={status.revision} confirms it: {join_truncated(doomed)}"
    )


def objects_before(inventory: Inventory, running: StoredRevision | None, number: int) -> int:
    """Count the objects that the prune limit of revision `number` is a share of.

    `inventory` is the running revision's.

    While a prune is unfinished its count stays, or a second revision would dilute it.
    """
    deployed = sum(
        (bool(item.last_applied_at) or item.phase == READY) and not item.kept for item in inventory
    )
    if running is None or not running.digest:
        return deployed
    if running.number == number:
        return running.objects_before
    rendered = still_rendered(inventory)
    unfinished = any(not rendered.of(item) for item in _unpassed(inventory))
    return min(running.objects_before, deployed) if unfinished else deployed


def _unpassed(inventory: Inventory) -> list[Item]:
    """List the obsolete items, except those that are kept and so have passed the limit once."""
    return [item for item in inventory.obsolete if not item.kept]
