"""What to apply and to delete, and in which order, as pure functions of manifests and inventory.

`decision.py` adds what to do about each object, once its live state is known.
"""

import bisect
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from holdfast_common.kube.objects import annotations_of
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
from holdfast_component_reconciler.api.names import ARGO_HOOK
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.plan import order
from holdfast_component_reconciler.plan.containment import Contents
from holdfast_component_reconciler.plan.manifests import Manifest


@dataclass(frozen=True)
class Step:
    """Groups of objects that are written in turn. The next step waits until all are ready."""

    groups: tuple[tuple[Manifest, ...], ...]
    #: Objects that have done their work by then, and are deleted.
    purge: tuple[Id, ...] = ()


@dataclass(frozen=True)
class Plan:
    """The steps that apply a revision, and the inventory that goes with them."""

    steps: tuple[Step, ...]
    #: It lists every manifest, and marks all else as obsolete.
    inventory: Inventory
    # The manifests that the inventory did not list before. Someone else may own their objects.
    new: tuple[Manifest, ...] = ()
    #: There is something to write or prune that the stored inventory does not say yet.
    changed: bool = False
    #: Only objects that have been applied before are written.
    repair_only: bool = False

    @property
    def manifests(self) -> list[Manifest]:
        return [manifest for step in self.steps for group in step.groups for manifest in group]


def plan_apply(
    manifests: Sequence[Manifest],
    inventory: Inventory,
    additional: Sequence[TypePattern],
    *,
    rebuilt: bool = False,
    retry: bool = False,
) -> Plan:
    """Plan to apply the manifests, and mark the rest of the inventory as obsolete.

    `rebuilt` is `Revision.rebuilt`. With `retry`, Jobs and Pods that failed get another run.
    """
    taken = [
        _continued(manifest, inventory.get(manifest.item.id), rebuilt, retry)
        for manifest in manifests
    ]
    wanted = Inventory(manifest.item for manifest in taken)
    left = [item for item in inventory if item.id not in wanted]
    obsolete = [
        item.changed(digest="", phase=SCHEDULED_FOR_DELETION) if item.digest else item
        for item in left
    ]
    changed = any(item.digest for item in left) or any(
        item.phase == SCHEDULED and item != inventory.get(item.id) for item in wanted
    )
    after = wanted.updated(obsolete)
    new = tuple(manifest for manifest in taken if manifest.item.id not in inventory)
    return Plan(_steps(taken, order.Stages(after, additional)), after, new, changed)


def plan_repair(
    manifests: Sequence[Manifest], inventory: Inventory, additional: Sequence[TypePattern]
) -> Plan:
    """Keep up what is running, under the inventory's policies, and change nothing else."""
    running = [
        dataclasses.replace(manifest, item=item)
        for manifest in manifests
        if (item := inventory.get(manifest.item.id)) and item.digest == manifest.item.digest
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
    for manifest in manifests:
        item, old = manifest.item, inventory.get(manifest.item.id)
        passing = item.id.type in RUNS or manifest.options.purge_order is not None
        if not is_past_hook(manifest) or (old and old.done and old.digest == item.digest == ONCE):
            due.append(manifest)
        elif old and item.id.type in RUNS:
            kept.append(item.changed(phase=COMPLETED))
        elif passing and item.digest == ONCE and not (old and (old.digest or old.retained)):
            # A later revision has dropped this install hook. Unlisted, it would run again once
            # the source asks for this content.
            kept.append(item.changed(phase=COMPLETED))
        elif old:
            kept.append(old if old.digest else item.changed(phase=READY, status="Current"))
    resting = Inventory(kept)
    rest = Inventory(item for item in inventory if item.id not in resting)
    plan = plan_apply(due, rest, additional, retry=retry)
    return dataclasses.replace(plan, inventory=plan.inventory.updated(resting))


def _continued(manifest: Manifest, old: Item | None, rebuilt: bool, retry: bool) -> Manifest:
    if old is None:
        return manifest
    item = manifest.item.changed(last_applied_at=old.last_applied_at)
    # An install hook's digest never changes, so only `decide` can tell whether this one mends it.
    unfinished = manifest.options.hook and old.digest == ONCE and not old.done and not old.purged
    again = retry and old.id.type in RUNS and (old.status == "Failed" or unfinished)
    # Upstream's digest stands for this same object, unless `Inventory.superseded` said otherwise.
    same = (
        old.digest == item.digest
        or is_upstreams(old.digest)
        or (rebuilt and old.purged and _run_id(old) == _run_id(item))
    )
    if same and not again:
        item = item.changed(phase=old.phase or SCHEDULED, status=old.status)
    return Manifest(manifest.body, item, manifest.options, manifest.origin, manifest.relations)


def with_past_runs(
    manifests: Sequence[Manifest], inventory: Inventory, *, of_all: bool = False
) -> list[Manifest]:
    """Give the hooks the digests of their last run, if no object differs from the inventory's.

    Only a change to what is deployed runs a hook again. With `of_all`, that also holds for other
    objects whose reconcile policy has them written at each change of the Component.
    """

    def contents(items: Iterable[Item]) -> dict[Id, str]:
        return {item.id: item.digest.partition("@")[0] for item in items if item.digest}

    def as_before(manifest: Manifest) -> Manifest:
        old = inventory.get(manifest.item.id)
        return (
            manifest.with_digest(old.digest)
            if old and (of_all or manifest.options.hook)
            else manifest
        )

    if not any("@" in manifest.item.digest for manifest in manifests):
        return list(manifests)
    same = contents(manifest.item for manifest in manifests) == contents(inventory)
    return list(map(as_before, manifests) if same else manifests)


def _run_id(item: Item) -> str:
    """Return the Component's digest from an item that is written again whenever that changes."""
    return item.digest.partition("@")[2]


def _steps(manifests: Sequence[Manifest], stages: order.Stages) -> tuple[Step, ...]:
    steps: list[Step] = []
    waves = order.grouped(manifests, lambda manifest: manifest.item.apply_order)
    orders = [wave[0].item.apply_order for wave in waves]
    purged_after: list[list[Id]] = [[] for _ in waves]
    for at, wave in enumerate(waves):
        for stage in order.grouped(wave, lambda manifest: stages.of(manifest.item)):
            together = [manifest for manifest in stage if not _is_running_hook(manifest)]
            steps += [Step(tuple(map(tuple, order.grouped(together, _rank))))] if together else []
            # As in helm, the Jobs of one weight run one after the other, by name.
            alone = sorted(filter(_is_running_hook, stage), key=lambda manifest: manifest.item.name)
            steps += [Step(((manifest,),)) for manifest in alone]
        for manifest in wave:
            if (purge := manifest.options.purge_order) is not None:
                purged_after[max(bisect.bisect_right(orders, purge) - 1, at)].append(
                    manifest.item.id
                )
        steps[-1] = Step(steps[-1].groups, tuple(purged_after[at]))
    return tuple(steps)


def _is_running_hook(manifest: Manifest) -> bool:
    """Tell whether it runs by itself. Argo CD's hook of the phase Sync runs along with its wave."""
    with_wave = annotations_of(manifest.body).get(ARGO_HOOK) == "Sync"
    return manifest.options.hook and manifest.item.id.type in RUNS and not with_wave


def _rank(manifest: Manifest) -> int:
    return (
        order.AFTER_WEBHOOKS
        if manifest.relations.follows_webhooks
        else order.apply_rank(manifest.item)
    )


def removal_stages(
    inventory: Inventory, additional: Sequence[TypePattern], *, deleting: bool
) -> list[list[Item]]:
    """Group the obsolete objects or, with `deleting`, all. Each stage must go before the next."""
    stages = order.Stages(inventory, additional)

    def place(item: Item) -> int:
        """Rank an item: instances go while their controller still runs, and Namespaces last."""
        return 2 if item.id.type == NAMESPACE else 0 if stages.of(item) == stages.INSTANCES else 1

    waves = order.grouped(
        inventory if deleting else inventory.obsolete, lambda item: item.delete_order
    )
    return [stage for wave in waves for stage in order.grouped(wave, place)]


def still_rendered(inventory: Inventory) -> Contents:
    """Index the rendered items. An obsolete Namespace or CRD is not pruned while it holds one."""
    return Contents(item for item in inventory if item.digest)
