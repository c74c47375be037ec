"""What holds back a prune that looks like an accident."""

import re
from typing import NamedTuple

from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.inventory import DATA_HOLDERS, READY, Inventory, Item
from holdfast_component_reconciler.api.names import (
    ALLOW_EMPTY,
    CONFIRM_PRUNE,
    PRUNE_LIMIT,
)
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status, StoredRevision
from holdfast_component_reconciler.apply.planner import still_rendered


def refuse_empty(component: Component, rendered: int, inventory: Inventory) -> None:
    allowed = component.annotations.get(ALLOW_EMPTY, "false")
    if allowed not in ("true", "false"):
        raise ComponentError(f'{ALLOW_EMPTY} must be "true" or "false"')
    if not rendered and len(inventory) and allowed != "true":
        raise ComponentError(
            f"the source renders no object, so none of {len(inventory)} is pruned; "
            f"the annotation {ALLOW_EMPTY}=true would prune them"
        )


class PruneLimit(NamedTuple):
    """How much one revision may prune without confirmation."""

    percent: int
    #: Nobody has chosen it, so it spares everyday work.
    is_default: bool = False


_DEFAULT_LIMIT = PruneLimit(50, is_default=True)
#: This many objects never reach the default limit.
_FEW = 5


def prune_limit(component: Component, configured: int | None) -> PruneLimit:
    if (given := component.annotations.get(PRUNE_LIMIT)) is None:
        return _DEFAULT_LIMIT if configured is None else PruneLimit(configured)
    if not re.fullmatch(r"(100|[0-9]{1,2})%", given):
        raise ComponentError(f"{PRUNE_LIMIT} is {given!r}, not a percentage such as 30%")
    return PruneLimit(int(given[:-1]))


def held_prune(
    component: Component, inventory: Inventory, limit: PruneLimit, status: Status
) -> str:
    """Why the prune has to wait; empty if it need not."""
    doomed = [each.id for each in _unpassed(inventory) if not each.is_orphaned(deleting=False)]
    doomed = [each for each in doomed if not (status.rollback and each.type in DATA_HOLDERS)]
    running = status.stored_revision
    before = max(running.objects_before, len(doomed)) if running else len(inventory)
    confirmed = component.annotations.get(CONFIRM_PRUNE) == str(status.revision)
    # A rollback returns to what has run before, and an empty render has been allowed expressly.
    meant = status.rollback or len(inventory) == len(inventory.obsolete)
    everyday = limit.is_default and (meant or len(doomed) <= _FEW)
    if confirmed or everyday or 100 * len(doomed) <= limit.percent * before:
        return ""
    return (
        f"pruning {len(doomed)} of {before} objects is over the limit of {limit.percent}%; "
        f"the annotation {CONFIRM_PRUNE}={status.revision} confirms it: {some_of(doomed)}"
    )


def objects_before(inventory: Inventory, running: StoredRevision | None, number: int) -> int:
    """What the prune limit of revision `number` is a share of. `inventory` is the running one's.

    While a prune is unfinished its count stays, or a second revision would dilute it.
    """
    deployed = sum(
        (bool(each.last_applied_at) or each.phase == READY) and not each.kept for each in inventory
    )
    if running is None or not running.digest:
        return deployed
    if running.number == number:
        return running.objects_before
    rendered = still_rendered(inventory)
    unfinished = any(not rendered.of(each) for each in _unpassed(inventory))
    return min(running.objects_before, deployed) if unfinished else deployed


def _unpassed(inventory: Inventory) -> list[Item]:
    """What is kept has passed the limit once, and counts for no later revision."""
    return [each for each in inventory.obsolete if not each.kept]
