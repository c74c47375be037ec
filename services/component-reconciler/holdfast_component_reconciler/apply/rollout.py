"""Carrying out a plan step by step, as far as its objects are ready."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    CRD,
    PURGING,
    READY,
    SCHEDULED,
    Id,
    Inventory,
    Item,
    owner_label,
)
from holdfast_component_reconciler.api.names import DIGEST
from holdfast_component_reconciler.api.result import Findings
from holdfast_component_reconciler.apply.applier import Applier, with_health
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.health.kstatus import MISSING, TERMINATING
from holdfast_component_reconciler.objects.client import Applied, Checkpoint, ObjectClient
from holdfast_component_reconciler.plan.order import WEBHOOKS
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.prune.pruner import Pruner

_TAKEN = re.compile(r"already|in use|conflict|only one|exceeded quota|overlap", re.IGNORECASE)


async def roll_out(
    plan: Plan,
    applier: Applier,
    pruner: Callable[[], Pruner],
    checkpoint: Checkpoint,
    *,
    wait: bool,
) -> Applied:
    """Apply the plan's steps. After one that is not ready, only keep up what was applied before.

    Without `wait`, the health of the last wave is only noted.
    """
    items = {item.id: item for item in plan.inventory}
    found: list[Findings] = []
    held, obstacles = plan.repair_only, _Obstacles(plan.inventory)
    unawaited = set() if wait else _unawaited(plan)
    #: The first wave with a nested Component that has not been Ready since it was changed.
    childs_wave = math.inf
    for step in plan.steps:
        waiting = starting = False
        new = (m.item for group in step.groups for m in group if m.item.phase == SCHEDULED)
        if not held and any(item.apply_order > childs_wave for item in new):
            held = True
            found.append(Findings(awaits_children=True))
        for group in step.groups:
            # A new webhook could refuse the very Pods that are to serve it.
            first = group[0].item
            held |= (
                starting
                and any(manifest.item.phase == SCHEDULED for manifest in group)
                and first.id.type in WEBHOOKS
            )
            due = [
                manifest
                for manifest in group
                if not manifest.item.purged and not (held and manifest.item.phase == SCHEDULED)
            ]
            for item, findings in await gather_limited(due, applier.sync):
                if item.id in unawaited:
                    findings = _only_noted(item, findings)
                if findings.children and item.phase != READY:
                    childs_wave = min(childs_wave, item.apply_order)
                items[item.id] = item
                found.append(obstacles.noted(findings, item) if findings.write_errors else findings)
                held |= bool(findings.write_errors)
                waiting |= bool(findings.waiting)
                starting |= findings.starting
        held |= waiting
        purge = [items[id_] for id_ in step.purge if _is_left_to_purge(items[id_])]
        if held or not purge:
            continue
        if begun := [item for item in purge if not item.purged]:
            items |= {item.id: item.changed(phase=PURGING[0]) for item in begun}
            await checkpoint(Inventory(items.values()))  # or a crash would bring them back
        for item, findings in await pruner().purge([items[item.id] for item in purge]):
            items[item.id] = item
            found.append(findings)
            held |= not findings.settled
    return Applied(Inventory(items.values()), Findings.of(found))


def _unawaited(plan: Plan) -> set[Id]:
    """List the objects that nothing waits for: those of the last wave, but for hooks and CRDs."""
    manifests = plan.manifests
    last = max((manifest.item.apply_order for manifest in manifests), default=0)
    new_webhook = any(m.item.id.type in WEBHOOKS and m.item.phase == SCHEDULED for m in manifests)
    return {
        manifest.item.id
        for manifest in manifests
        if manifest.item.apply_order == last and manifest.item.id.type != CRD
        if not manifest.options.hook and manifest.options.purge_order is None
        # A new webhook is held back until the workloads have Pods.
        if not (new_webhook and manifest.item.group == "apps")
    }


def _only_noted(item: Item, findings: Findings) -> Findings:
    if item.phase == SCHEDULED or item.status in (MISSING.status, TERMINATING.status):
        return findings
    notes = *findings.notes, *findings.waiting, *findings.pending
    parked = tuple(child._replace(parked=True) for child in findings.children)
    return dataclasses.replace(
        findings, notes=notes, waiting=(), unhealthy=(), pending=(), children=parked
    )


def _is_left_to_purge(item: Item) -> bool:
    return item.phase != COMPLETED or item.retained


class _Obstacles:
    """The Component's own objects that may be in the way of a write, in words."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def noted(self, findings: Findings, item: Item) -> Findings:
        """Add a way out to a failed write, if one is known."""
        failure = findings.write_errors[0]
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
        return dataclasses.replace(findings, write_errors=(f"{failure}. {hint}",), due=5.0)

    @functools.cached_property
    def _webhooks(self) -> str:
        return join_truncated(item.id for item in self._inventory if item.id.type in WEBHOOKS)

    @functools.cached_property
    def _rivals(self) -> dict[tuple[str, str], str]:
        """The obsolete objects by type. One may hold what its successor needs, like a node port."""
        by_type: dict[tuple[str, str], list[Id]] = {}
        for item in self._inventory.obsolete:
            by_type.setdefault(item.id.type, []).append(item.id)
        return {kind: join_truncated(ids) for kind, ids in by_type.items()}


async def observe(inventory: Inventory, object_client: ObjectClient) -> Applied:
    """Assess the objects from the inventory alone, for lack of manifests. Writes nothing."""

    async def look(item: Item) -> tuple[Item, Findings]:
        resource = await object_client.follow(item, any_version=True)
        if not (live := await object_client.read(resource, item) if resource else None):
            return with_health(item, MISSING)
        stamp = annotations_of(live).get(DIGEST, "")
        applied = stamp == item.digest or (is_upstreams(stamp) and item.phase != SCHEDULED)
        if applied and owner_label(live) == object_client.owner.label:
            item, findings = with_health(item, await object_client.assess(item, live))
            return item, findings if object_client.component.spec.wait else _only_noted(
                item, findings
            )
        return with_health(item, MISSING._replace(why="it is not applied"))

    seen = await gather_limited(
        [item for item in inventory if item.digest and not item.purged], look
    )
    return Applied(
        inventory.updated(item for item, _ in seen), Findings.of(findings for _, findings in seen)
    )
