"""What a pass would do to the cluster, by the service's own decisions and server-side dry runs."""

import copy
import difflib
from dataclasses import dataclass

from holdfast_cli.preview.rendering import Result
from holdfast_common import ApiError, NotFound
from holdfast_common.concurrency import each_of
from holdfast_common.kube.objects import LAST_APPLIED, Json, Resource
from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    NAMESPACE,
    PURGING,
    Inventory,
    Item,
    Owner,
    owner_label,
)
from holdfast_component_reconciler.api.names import DIGEST, OPERATOR
from holdfast_component_reconciler.api.redaction import HIDDEN, Redactor
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import brakes, drift, usage
from holdfast_component_reconciler.apply.applier import replacement
from holdfast_component_reconciler.apply.decision import (
    Action,
    applied_body,
    decide,
    ignored_paths,
    is_paused,
)
from holdfast_component_reconciler.apply.manifests import Manifest, prepare
from holdfast_component_reconciler.apply.pruner import (
    asks_for_deletion,
    contains,
    is_orphaned,
    is_permanent,
)
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.render.documents import as_yaml

_NOISE = "managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"


@dataclass(frozen=True)
class Change:
    verb: str
    item: Item
    before: Json | None
    after: Json | None
    note: str = ""

    def lines(self, redactor: Redactor) -> list[str]:
        before, after = _masked(_shown(self.before), _shown(self.after), redactor)
        old, new = (as_yaml(each).splitlines() if each else [] for each in (before, after))
        name = "/".join(filter(None, (self.item.group, self.item.kind, *self.item.id.key)))
        diff = list(difflib.unified_diff(old, new, f"live/{name}", f"merged/{name}", lineterm=""))
        if self.verb == "change" and not diff and not self.note:
            return []
        # An object's name is no secret: the inventory lists it.
        title = f"# {self.verb} {self.item.id}" + (f": {redactor(self.note)}" if self.note else "")
        return [title, *diff[:2], *redactor("\n".join(diff[2:])).splitlines()]


async def compare(
    result: Result, stored: Json, owner: Owner, target: Target, prune_limit: int, redactor: Redactor
) -> list[Change]:
    component, inventory = result.component, Inventory(stored)
    if result.status["revision"] != stored.get("revision"):
        inventory.supersede()
    manifests = await prepare(
        result.objects, component, result.inputs.digest, owner, target.mapper, redactor
    )
    brakes.refuse_empty(component, len(manifests), inventory)
    inventory.take([each.item for each in manifests])
    limit = brakes.prune_limit(component, prune_limit)
    held = brakes.held_prune(component, inventory, limit, result.status["revision"])
    applied = await each_of(manifests, lambda each: _applied(each, owner, target))
    pruned = await each_of(
        inventory.obsolete, lambda e: _pruned(e, component, inventory, owner, target, bool(held))
    )
    return [each for each in (*applied, *pruned) if each]


async def _applied(manifest: Manifest, owner: Owner, target: Target) -> Change | None:
    item = manifest.item
    if item.phase in (*PURGING, COMPLETED):
        return None
    resource = await target.mapper.find(item.api_version, item.kind)
    if resource is None:
        return Change(
            "create", item, None, manifest.body, "unchecked, since its kind is not served yet"
        )
    live = await target.client.find(resource, item.id.key)
    action = decide(manifest, live, owner, reapply=False).action
    if action in (Action.RECREATE, Action.AWAIT_DELETION):
        return Change(
            "recreate", item, live, manifest.body, "unchecked, and shown without defaults"
        )
    if action not in (Action.CREATE, Action.APPLY, Action.REPLACE):
        return None
    try:
        return await _dry_run(manifest, live, action, resource, target)
    except NotFound:
        return Change(
            "create", item, None, manifest.body, "unchecked, since its namespace does not exist"
        )
    except ApiError as error:
        raise ComponentError(f"{item.id} ({manifest.origin}): {error}") from None


async def _dry_run(
    manifest: Manifest, live: Json | None, action: Action, resource: Resource, target: Target
) -> Change:
    item, client = manifest.item, target.client
    if live is None:
        after = await client.apply(resource, manifest.body, field_manager=OPERATOR, dry_run=True)
        return Change("create", item, None, after)
    if action is Action.REPLACE:
        body = replacement(manifest, live)
        return Change(
            "change",
            item,
            live,
            await client.replace(resource, body, field_manager=OPERATOR, dry_run=True),
        )
    ignored = ignored_paths(manifest, live)
    body = applied_body(manifest, live)
    after = await client.apply(resource, body, field_manager=OPERATOR, dry_run=True)
    added = drift.added_by_kubectl(after, ignored) if item.update_policy == "SsaOverride" else []
    return Change(
        "change",
        item,
        live,
        after,
        f"also drops what kubectl added: {some_of(added)}" if added else "",
    )


async def _pruned(
    item: Item, component: Component, inventory: Inventory, owner: Owner, target: Target, held: bool
) -> Change | None:
    resource = await target.mapper.locate(item.api_version, item.kind)
    live = await target.client.find(resource, item.id.key) if resource else None
    if live is None or owner_label(live) != owner.label:
        return None
    residents = usage.Residents()
    if item.id.type == NAMESPACE:
        residents = await usage.residents(target, item.name, owner, inventory.items)
    detached = component.spec.delete_policy == "Orphan" and not asks_for_deletion(live)
    spared = detached or residents.own or is_permanent(item, component, target)
    if spared or is_orphaned(item, deleting=False):
        return Change("orphan", item, live, live, "it stays, but leaves the inventory")
    staying = (each for each in inventory if each.digest or is_orphaned(each, deleting=False))
    if any(contains(item, each) for each in staying):
        return None
    waits = {
        "the prune limit is confirmed": held,
        "it is no longer paused": is_paused(live),
        "no foreign instance is left": bool(item.managed_types),
        f"it is free (now {residents.others})": bool(residents.others),
    }
    note = " and ".join(why for why, applies in waits.items() if applies)
    return Change("prune", item, live, None, f"once {note}" if note else "")


def _shown(obj: Json | None) -> Json | None:
    if obj is None:
        return None
    shown = copy.deepcopy({name: value for name, value in obj.items() if name != "status"})
    for name in _NOISE:
        shown["metadata"].pop(name, None)
    for name in (DIGEST, LAST_APPLIED):
        shown["metadata"].get("annotations", {}).pop(name, None)
    return shown


def _masked(
    before: Json | None, after: Json | None, redactor: Redactor
) -> tuple[Json | None, Json | None]:
    if (before or after or {}).get("kind") == "Secret":
        old, new = (dict((each or {}).get("data") or {}) for each in (before, after))
        for obj, own, other, label in ((before, old, new, "before"), (after, new, old, "after")):
            redactor.add_encoded(own)
            if obj and own:
                obj["data"] = {
                    key: HIDDEN if other.get(key, value) == value else f"{HIDDEN} ({label})"
                    for key, value in own.items()
                }
    return before, after
