"""Carrying out a plan step by step, as far as its objects are ready."""

import dataclasses
import functools
import re
from collections.abc import Callable

from holdfast_common.concurrency import each_of
from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.errors import some_of
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    PURGING,
    SCHEDULED,
    Id,
    Inventory,
    Item,
    owner_label,
)
from holdfast_component_reconciler.api.names import DIGEST
from holdfast_component_reconciler.api.result import Findings
from holdfast_component_reconciler.apply.applier import Applied, Applier, Checkpoint
from holdfast_component_reconciler.apply.order import WEBHOOKS
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.apply.pruner import Pruner
from holdfast_component_reconciler.apply.sync import Syncer, with_health
from holdfast_component_reconciler.health.kstatus import MISSING

_TAKEN = re.compile(r"already|in use|conflict|only one|exceeded quota|overlap", re.IGNORECASE)


async def roll_out(
    plan: Plan, syncer: Syncer, pruner: Callable[[], Pruner], checkpoint: Checkpoint
) -> Applied:
    """Behind a step that is not ready, only objects that were applied before are kept up."""
    items = {each.id: each for each in plan.inventory}
    found: list[Findings] = []
    held, obstacles = plan.repair_only, _Obstacles(plan.inventory)
    for step in plan.steps:
        waiting = starting = False
        for group in step.groups:
            # A new webhook could refuse the very Pods that are to serve it.
            first = group[0].item
            held |= (
                starting
                and any(e.item.phase == SCHEDULED for e in group)
                and first.id.type in WEBHOOKS
            )
            due = [
                e for e in group if not e.item.purged and not (held and e.item.phase == SCHEDULED)
            ]
            for item, findings in await each_of(due, syncer.sync):
                items[item.id] = item
                found.append(obstacles.noted(findings, item) if findings.failures else findings)
                held |= bool(findings.failures)
                waiting |= bool(findings.waiting)
                starting |= findings.starting
        held |= waiting
        purge = [items[id_] for id_ in step.purge if _is_left_to_purge(items[id_])]
        if held or not purge:
            continue
        if begun := [each for each in purge if not each.purged]:
            items |= {each.id: each.changed(phase=PURGING[0]) for each in begun}
            await checkpoint(Inventory(items.values()))  # or a crash would bring them back
        for item, findings in await pruner().purge([items[each.id] for each in purge]):
            items[item.id] = item
            found.append(findings)
            held |= not findings.settled
    return Applied(Inventory(items.values()), Findings.of(found))


def _is_left_to_purge(item: Item) -> bool:
    return item.phase != COMPLETED or item.retained


class _Obstacles:
    """The Component's own objects that may be in the way of a write, in words."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def noted(self, findings: Findings, item: Item) -> Findings:
        """The failure, with its way out if one is known."""
        failure = findings.failures[0]
        if "failed calling webhook" in failure:
            if not self._webhooks:
                return findings
            hint = (
                f"If this mends the backend of {self._webhooks}, delete that; it is put back after"
            )
        elif (rivals := self._rivals.get(item.id.type)) and _TAKEN.search(failure):
            hint = f"{rivals} is pruned only afterwards; if it holds what this needs, delete it"
        else:
            return findings
        return dataclasses.replace(findings, failures=(f"{failure}. {hint}",), due=5.0)

    @functools.cached_property
    def _webhooks(self) -> str:
        return some_of(each.id for each in self._inventory if each.id.type in WEBHOOKS)

    @functools.cached_property
    def _rivals(self) -> dict[tuple[str, str], str]:
        """A renamed object may be refused for what its old self holds, such as a node port."""
        by_type: dict[tuple[str, str], list[Id]] = {}
        for each in self._inventory.obsolete:
            by_type.setdefault(each.id.type, []).append(each.id)
        return {kind: some_of(ids) for kind, ids in by_type.items()}


async def observe(inventory: Inventory, applier: Applier) -> Applied:
    """Assess the objects from the inventory alone, for lack of manifests. Writes nothing."""

    async def look(item: Item) -> tuple[Item, Findings]:
        resource = await applier.follow(item, any_version=True)
        if not (live := await applier.read(resource, item) if resource else None):
            return with_health(item, MISSING)
        stamp = annotations_of(live).get(DIGEST, "")
        applied = stamp == item.digest or (is_upstreams(stamp) and item.phase != SCHEDULED)
        if applied and owner_label(live) == applier.owner.label:
            return with_health(item, await applier.assess(item, live))
        return with_health(item, MISSING._replace(why="it is not applied"))

    seen = await each_of([each for each in inventory if each.digest and not each.purged], look)
    return Applied(inventory.updated(e for e, _ in seen), Findings.of(e for _, e in seen))
