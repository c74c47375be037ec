"""What to apply and to delete, and in which order, as pure functions of manifests and inventory.

`decision.py` adds what to do about each object, once its live state is known.
"""

import bisect
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from holdfast_component_reconciler.api.digests import ONCE, is_upstreams
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    NAMESPACE,
    READY,
    RUNS,
    SCHEDULED,
    SCHEDULED_FOR_DELETION,
    Id,
    Inventory,
    Item,
)
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.apply import order
from holdfast_component_reconciler.apply.containment import Contents
from holdfast_component_reconciler.apply.manifests import Manifest


@dataclass(frozen=True)
class Step:
    """Its groups are written one after the other. The next step waits until all are ready."""

    groups: tuple[tuple[Manifest, ...], ...]
    #: Objects that have done their work by then, and are deleted.
    purge: tuple[Id, ...] = ()


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    #: It lists every manifest, and marks all else as obsolete.
    inventory: Inventory
    #: Those that the inventory did not list before. Someone else may own them.
    new: tuple[Manifest, ...] = ()
    #: There is something to write or prune that the stored inventory does not say yet.
    changed: bool = False
    #: Only objects that have been applied before are written.
    repair_only: bool = False

    @property
    def manifests(self) -> list[Manifest]:
        return [each for step in self.steps for group in step.groups for each in group]


def plan_apply(
    manifests: Sequence[Manifest],
    inventory: Inventory,
    additional: Sequence[TypePattern],
    *,
    rebuilt: bool = False,
    retry: bool = False,
    recovered: bool = False,
) -> Plan:
    """`rebuilt` is `Revision.rebuilt`. With `retry`, Jobs and Pods that failed get another run.

    `recovered` is `Bookkeeping.recovered`: if no object has changed, no hook runs again.
    """
    if recovered and _has_same_objects(manifests, inventory):
        renewed = ((inventory.get(m.item.id), m.item.digest) for m in manifests)
        inventory = inventory.updated(old.changed(digest=new) for old, new in renewed if old)
    taken = [_continued(each, inventory.get(each.item.id), rebuilt, retry) for each in manifests]
    wanted = Inventory(each.item for each in taken)
    left = [each for each in inventory if each.id not in wanted]
    obsolete = [e.changed(digest="", phase=SCHEDULED_FOR_DELETION) if e.digest else e for e in left]
    changed = any(each.digest for each in left) or any(
        each.phase == SCHEDULED and each != inventory.get(each.id) for each in wanted
    )
    after = wanted.updated(obsolete)
    new = tuple(each for each in taken if each.item.id not in inventory)
    return Plan(_steps(taken, order.Stages(after, additional)), after, new, changed)


def plan_repair(
    manifests: Sequence[Manifest], inventory: Inventory, additional: Sequence[TypePattern]
) -> Plan:
    """Keep up what is running, under the inventory's policies, and change nothing else."""
    running = [
        dataclasses.replace(each, item=item)
        for each in manifests
        if (item := inventory.get(each.item.id)) and item.digest == each.item.digest
    ]
    return Plan(_steps(running, order.Stages(inventory, additional)), inventory, repair_only=True)


def plan_rollback(
    manifests: Sequence[Manifest],
    inventory: Inventory,
    additional: Sequence[TypePattern],
    is_past_hook: Callable[[Manifest], bool],
    *,
    retry: bool,
) -> Plan:
    """Like `plan_apply`, but the hooks of installs and upgrades are neither run nor pruned."""
    due, kept = [], []
    for each in manifests:
        item, old = each.item, inventory.get(each.item.id)
        passing = item.id.type in RUNS or each.options.purge_order is not None
        if not is_past_hook(each) or (old and old.done and old.digest == item.digest == ONCE):
            due.append(each)
        elif old and item.id.type in RUNS:
            kept.append(item.changed(phase=COMPLETED))
        elif passing and item.digest == ONCE and not (old and (old.digest or old.retained)):
            # A later revision has dropped this install hook. Unlisted, it would run again once
            # the source asks for this content.
            kept.append(item.changed(phase=COMPLETED))
        elif old:
            kept.append(old if old.digest else item.changed(phase=READY, status="Current"))
    resting = Inventory(kept)
    rest = Inventory(each for each in inventory if each.id not in resting)
    plan = plan_apply(due, rest, additional, retry=retry)
    return dataclasses.replace(plan, inventory=plan.inventory.updated(resting))


def _continued(manifest: Manifest, old: Item | None, rebuilt: bool, retry: bool) -> Manifest:
    if old is None:
        return manifest
    item = manifest.item.changed(last_applied_at=old.last_applied_at)
    again = retry and old.status == "Failed" and old.id.type in RUNS
    # Upstream's digest stands for this same object, unless `Inventory.superseded` said otherwise.
    same = (
        old.digest == item.digest
        or is_upstreams(old.digest)
        or (rebuilt and old.purged and _occasion(old) == _occasion(item))
    )
    if same and not again:
        item = item.changed(phase=old.phase or SCHEDULED, status=old.status)
    return Manifest(manifest.body, item, manifest.options, manifest.origin, manifest.relations)


def _has_same_objects(manifests: Sequence[Manifest], inventory: Inventory) -> bool:
    def contents(items: Iterable[Item]) -> dict[Id, str]:
        return {item.id: item.digest.partition("@")[0] for item in items if item.digest}

    return contents(manifest.item for manifest in manifests) == contents(inventory)


def _occasion(item: Item) -> str:
    """The digest of the Component, for an object that is written again whenever that changes."""
    return item.digest.partition("@")[2]


def _steps(manifests: Sequence[Manifest], stages: order.Stages) -> tuple[Step, ...]:
    steps: list[Step] = []
    waves = order.grouped(manifests, lambda each: each.item.apply_order)
    orders = [wave[0].item.apply_order for wave in waves]
    purged_after: list[list[Id]] = [[] for _ in waves]
    for at, wave in enumerate(waves):
        for stage in order.grouped(wave, lambda each: stages.of(each.item)):
            together = [each for each in stage if not _is_running_hook(each)]
            steps += [Step(tuple(map(tuple, order.grouped(together, _rank))))] if together else []
            # As in helm, the Jobs of one weight run one after the other, by name.
            alone = sorted(filter(_is_running_hook, stage), key=lambda each: each.item.name)
            steps += [Step(((each,),)) for each in alone]
        for each in wave:
            if (purge := each.options.purge_order) is not None:
                purged_after[max(bisect.bisect_right(orders, purge) - 1, at)].append(each.item.id)
        steps[-1] = Step(steps[-1].groups, tuple(purged_after[at]))
    return tuple(steps)


def _is_running_hook(manifest: Manifest) -> bool:
    return manifest.options.hook and manifest.item.id.type in RUNS


def _rank(manifest: Manifest) -> int:
    return (
        order.AFTER_WEBHOOKS
        if manifest.relations.follows_webhooks
        else order.apply_rank(manifest.item)
    )


def removal_stages(
    inventory: Inventory, additional: Sequence[TypePattern], *, deleting: bool
) -> list[list[Item]]:
    """The obsolete objects or, with `deleting`, all. Each stage has to be gone before the next."""
    stages = order.Stages(inventory, additional)

    def place(item: Item) -> int:
        """Instances go while their controller still runs, and Namespaces last."""
        return 2 if item.id.type == NAMESPACE else 0 if stages.of(item) == stages.INSTANCES else 1

    waves = order.grouped(inventory if deleting else inventory.obsolete, lambda e: e.delete_order)
    return [stage for wave in waves for stage in order.grouped(wave, place)]


def still_rendered(inventory: Inventory) -> Contents:
    """An obsolete Namespace or CRD is not pruned while it holds one of these."""
    return Contents(each for each in inventory if each.digest)
