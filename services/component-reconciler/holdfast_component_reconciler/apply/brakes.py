"""What holds back a prune that looks like an accident."""

import re

from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import ALLOW_EMPTY, CONFIRM_PRUNE, PRUNE_LIMIT
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply.pruner import is_orphaned


def refuse_empty(component: Component, rendered: int, inventory: Inventory) -> None:
    allowed = component.annotations.get(ALLOW_EMPTY, "false")
    if allowed not in ("true", "false"):
        raise ComponentError(f'{ALLOW_EMPTY} must be "true" or "false"')
    if not rendered and len(inventory) and allowed != "true":
        raise ComponentError(
            f"the source renders no object, so none of {len(inventory)} is pruned; "
            f"the annotation {ALLOW_EMPTY}=true would prune them"
        )


def prune_limit(component: Component, default: int) -> int:
    given = component.annotations.get(PRUNE_LIMIT, f"{default}%")
    if not re.fullmatch(r"(100|[0-9]{1,2})%", given):
        raise ComponentError(f"{PRUNE_LIMIT} is {given!r}, not a percentage such as 30%")
    return int(given[:-1])


def held_prune(component: Component, inventory: Inventory, limit: int, revision: int) -> str:
    """Why the prune has to wait; empty if it need not."""
    doomed = [each.id for each in inventory.obsolete if not is_orphaned(each, deleting=False)]
    confirmed = component.annotations.get(CONFIRM_PRUNE) == str(revision)
    if confirmed or 100 * len(doomed) <= limit * len(inventory):
        return ""
    return (
        f"pruning {len(doomed)} of {len(inventory)} objects is over the limit of {limit}%; "
        f"the annotation {CONFIRM_PRUNE}={revision} confirms it: {some_of(doomed)}"
    )
