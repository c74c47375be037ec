"""Which existing objects a Component may take, and refusing a revision that has any others."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from holdfast_common import ApiError
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.api.inventory import (
    COMPONENT,
    CRD,
    Id,
    Inventory,
    Item,
    Owner,
    is_left_behind,
    owner_label,
)
from holdfast_component_reconciler.api.names import OWNER_ID
from holdfast_component_reconciler.api.revision import is_from_crds
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.errors import AdoptionRefused, ComponentError, join_truncated
from holdfast_component_reconciler.objects.client import ObjectClient
from holdfast_component_reconciler.objects.context import Peers
from holdfast_component_reconciler.plan import helm_marks
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.redaction.api_errors import sanitize_api_error
from holdfast_component_reconciler.takeover.released_status import read_status

#: Objects as they have just been read, or None for those that do not exist.
Observed = Mapping[Id, Json | None]


class Adopter(NamedTuple):
    """A Component that is about to write objects."""

    component: Component
    owner: Owner
    peers: Peers
    #: As it will be once the revision is applied, so with what it drops marked as obsolete.
    inventory: Inventory

    @classmethod
    def of(cls, object_client: ObjectClient, inventory: Inventory) -> "Adopter":
        peers = object_client.context.peers
        return cls(object_client.component, object_client.owner, peers, inventory)


async def check_adoption(
    plan: Plan, object_client: ObjectClient, *, read_all: bool = False
) -> Observed:
    """Read the plan's new objects, and raise AdoptionRefused if one may not be adopted.

    Without `read_all`, an object that exists but has no owner may be reported as absent.
    """
    observed: dict[Id, Json | None] = {}
    adopter, wanted = Adopter.of(object_client, plan.inventory), list[str]()

    async def refusal(manifest: Manifest) -> str:
        item, live = manifest.item, None
        try:
            if not (resource := await object_client.served(item)):
                return ""
            free = not read_all and _is_surely_free(item, object_client)
            live = None if free else await object_client.read(resource, item)
            observed[item.id] = live
            if live and "deletionTimestamp" not in live["metadata"]:
                await may_write(manifest, live, adopter)
        except NotServed:
            pass
        except ApiError as error:
            return sanitize_api_error(error, object_client.redactor)
        except ComponentError as error:
            if live and owner_label(live) and item.adoption_policy != "Never":
                wanted.append(live["metadata"]["uid"])
            return str(error)
        return ""

    if refusals := list(filter(None, await gather_limited(plan.new, refusal))):
        raise AdoptionRefused(join_truncated(refusals, "; "), tuple(wanted))
    return observed


async def may_write(manifest: Manifest, live: Json, adopter: Adopter) -> bool:
    """Tell whether the object is the Component's to write, or only to use. Raises if neither.

    As under helm, a CRD of a chart's `crds/` that someone else has installed is used as it is.
    """
    try:
        await _require_adoptable(manifest, live, adopter)
    except ComponentError:
        if manifest.item.id.type == CRD and is_from_crds(manifest.origin):
            return False
        raise
    return True


async def _require_adoptable(manifest: Manifest, live: Json, adopter: Adopter) -> None:
    """Raise ComponentError for an object that is not the Component's to touch."""
    component, owner = adopter.component, adopter.owner
    item, label = manifest.item, owner_label(live)
    named = annotations_of(live).get(OWNER_ID, "")
    if label == owner.label or item.adoption_policy == "Always":
        return
    former = Owner.named_by(live)
    # Its own objects have lost their label, or were restored into a cluster with another UID.
    restored = former and former.key == owner.key and not component.spec.kube_config
    if restored or (not label and named == owner.id):
        return
    if label and not (former and await _has_given_up(former, item, live, adopter)):
        here = former and former.cluster == owner.cluster
        other = f"Component {former.key}" if former else "another Component"
        raise ComponentError(
            f"{item.id} belongs to {other}{' of another cluster' * bool(former and not here)}; "
            "it is handed over once that no longer has it, "
            "or at once under the adoption policy Always"
        )
    if item.adoption_policy == "Never":
        raise ComponentError(f"{item.id} exists already, and its adoption policy is Never")
    if not (label and helm_marks.is_of_release(live, component)):  # helm may have taken it back
        _refuse_helms(manifest, live, component)


def _refuse_helms(manifest: Manifest, live: Json, component: Component) -> None:
    """Refuse a Helm release's object except in a takeover, which alone keeps generated values."""
    release, own = helm_marks.release_of(live), helm_marks.is_of_release(live, component)
    if not release or (own and manifest.relations.from_helm):
        return
    way_out = (
        "which is taken over only by a chart, and only with its record"
        if own
        else "which is taken over only by a Component with that spec.name and spec.namespace"
    )
    raise ComponentError(
        f"{manifest.item.id} belongs to the Helm release {release}, {way_out}; "
        "the adoption policy Always would overwrite the object"
    )


async def _has_given_up(former: Owner, item: Item, live: Json, adopter: Adopter) -> bool:
    """Tell whether the Component on the object's label is gone, or no longer wants it."""
    peers = adopter.peers
    if former.cluster != adopter.owner.cluster:  # nothing here tells whether that one still runs
        return is_left_behind(live)
    with contextlib.suppress(Forbidden):
        if not (found := await peers.find(former.key)):
            return True
        obj, inventory = found
        if read_status(obj).is_blank:  # it may have been restored, and not have looked yet
            return False
        return (
            not _renders(inventory, item.id)
            or await _is_dropped_by(obj, adopter)
            or await _is_replaced(obj, adopter.component, peers)
            or await peers.is_dropping(former.key, item.id)
        )
    return False


async def _is_dropped_by(nested: Json, adopter: Adopter) -> bool:
    """Tell whether that Component goes with the adopter's revision, at whatever depth it is nested.

    The revision prunes only after it has been applied, so it could never wait for the handover.
    """
    seen = {key_of(nested)}
    while (parent := Owner.named_by(nested)) and parent.key not in seen:
        if parent == adopter.owner:
            return _prunes(adopter.inventory, nested)
        if not (found := await adopter.peers.find(parent.key)):
            return False
        seen.add(parent.key)
        nested = found[0]
    return False


async def _is_replaced(predecessor: Json, component: Component, peers: Peers) -> bool:
    """Tell whether the predecessor has left the source of the parent that has the Component."""
    parent = Owner.named_by(predecessor)
    if not parent or parent != Owner.named_by(component.raw):
        return False
    found = await peers.find(parent.key)
    if not found or not _prunes(found[1], predecessor):
        return False
    return _renders(found[1], Id(*COMPONENT, *component.key))


def _prunes(inventory: Inventory, child: Json) -> bool:
    item = inventory.get(Id(*COMPONENT, *key_of(child)))
    return bool(item and not item.digest and not item.is_orphaned(deleting=False))


def _renders(inventory: Inventory, id_: Id) -> bool:
    return bool((item := inventory.get(id_)) and item.digest)


def _is_surely_free(item: Item, object_client: ObjectClient) -> bool:
    """Tell whether the read can be skipped. If the object exists after all, creating it fails.

    A tenant always reads, since it could never prune an object that it may not read.
    """
    usual = item.adoption_policy != "Never" and not object_client.client.impersonated
    return usual and object_client.tracker.shows_no_owner(item.id)
