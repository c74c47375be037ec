"""The presets `namespaces`, `crds` and `claims`, and what a deletion would lose under each."""

import asyncio
from collections.abc import Callable, Sequence

from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.crds import is_established, served_resource
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import CRDS, Json, Key, Resource, controller_of, key_of
from holdfast_common.protection.binding import BoundReferrer, BoundRule, name_holders
from holdfast_common.protection.presets import RuleSet, qualified_name
from holdfast_common.protection.rules import Guard, Referrer, Rule
from holdfast_common.references.catalog import resource
from holdfast_common.references.claims import holds_data
from holdfast_common.references.reference import Reference

CLAIM_LOSS = "it is bound to a volume, whose data may be deleted with it"
UNSERVED_LOSS = "none of its versions is served, so its instances cannot be counted"
_DATA = "PersistentVolumeClaim", "VolumeSnapshot"
#: What these make is named by them, so that a rollout does not change the wording.
_WORKLOADS = "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"


def _stands_alone(obj: Json) -> bool:
    owner = controller_of(obj)
    built_in = owner and owner["apiVersion"] in ("v1", "apps/v1", "batch/v1")
    return not (owner and built_in and owner["kind"] in _WORKLOADS)


def _has_replicas(obj: Json) -> bool:
    return bool(obj["spec"].get("replicas")) and _stands_alone(obj)


_CONTENTS: Sequence[tuple[str, str, Callable[[Json], bool] | None]] = (
    ("persistentvolumeclaims", "", holds_data),
    ("volumesnapshots", "snapshot.storage.k8s.io", None),
    ("deployments", "apps", _has_replicas),
    ("statefulsets", "apps", _has_replicas),
    ("replicasets", "apps", _has_replicas),
    ("replicationcontrollers", "", _has_replicas),
    ("daemonsets", "apps", None),
    ("cronjobs", "batch", lambda cron_job: not cron_job["spec"].get("suspend")),
    ("jobs", "batch", None),
    ("pods", "", _stands_alone),
)


def guard_rules(guard: Guard, name: str, finalizer: str) -> RuleSet:
    """Build a guard's rule. A Namespace's referrers are its contents, and a claim's is itself."""
    protected, contents, path = {
        "namespaces": (resource("namespaces", ""), _CONTENTS, "metadata.namespace"),
        "claims": (resource("persistentvolumeclaims", ""), _CONTENTS[:1], "metadata.name"),
        "crds": (resource(CRDS.plural, CRDS.group), (), ""),
    }[guard]
    watched, referrers = {}, []
    for plural, group, only in contents:
        key = qualified_name(wanted := resource(plural, group))
        watched[key] = wanted
        referrers.append(Referrer(key, [Reference(path)], until_stopped=True, only=only))
    watched[key := qualified_name(protected)] = protected.model_copy(update={"optional": False})
    rule = Rule(
        name, key, finalizer, referrers, may_dangle=True, holds=False, refuses=True, guard=guard
    )
    return RuleSet([rule], watched)


def loss_in_words(
    rule: Rule, key: Key, holders: Sequence[ObjectReference], unlisted: int = 0
) -> str:
    """Say what speaks against deleting an object with these referrers, or "" if it has none."""
    if not holders:
        return ""
    if rule.guard == "claims":
        return CLAIM_LOSS
    if rule.guard is None:
        return f"it is used by {name_holders(holders, key, unlisted)}"
    parts = (
        ("data", [holder for holder in holders if holder.resource.kind in _DATA]),
        ("running workloads", [holder for holder in holders if holder.resource.kind not in _DATA]),
    )
    inside = Key(key.name, "")
    named = (f"{what} ({name_holders(found, inside)})" for what, found in parts if found)
    return f"it holds {' and '.join(named)}"


def instance_loss(kind: Resource, instance: Key | None) -> str:
    return f"every {kind.kind} would go with it, such as {instance}" if instance else ""


async def first_instance(client: Client, kind: Resource) -> tuple[Key | None, str]:
    """Find one object of a kind, and the resourceVersion to watch from. Raises KubeError."""
    version = ""
    async for page in client.pages(kind, Selection(metadata_only=True, page_size=1)):
        version = page["metadata"]["resourceVersion"]
        for obj in page["items"]:
            return key_of(obj), version
    return None, version


async def live_loss(client: Client, bound: BoundRule, obj: Json) -> str:
    """Ask the API server what a guarded object would take along. Raises KubeError."""
    key = key_of(obj)
    if bound.rule.guard == "claims":
        return CLAIM_LOSS if holds_data(obj) else ""
    if bound.rule.guard == "crds":
        if kind := served_resource(obj):
            return instance_loss(kind, (await first_instance(client, kind))[0])
        return UNSERVED_LOSS if is_established(obj) else ""

    async def contents(referrer: BoundReferrer) -> list[ObjectReference]:
        return [
            ObjectReference(referrer.resource, key_of(item), item["metadata"]["uid"])
            async for item in client.items(referrer.resource, Selection(key.name))
            if referrer.uses(item)
        ]

    found = await asyncio.gather(*map(contents, bound.referrers))
    loss = loss_in_words(bound.rule, key, [holder for listed in found for holder in listed])
    if not loss and bound.blind_spots:
        raise KubeError("; ".join(bound.blind_spots))
    return loss
