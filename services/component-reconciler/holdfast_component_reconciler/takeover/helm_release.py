"""Taking over a release that helm installed: reading its records, and setting them aside.

They are read and written with the Component's identity, in its target cluster.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from holdfast_common import ApiError, Key, NotFound
from holdfast_common.concurrency import gather_limited
from holdfast_common.config.fields import DNS_LABEL
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import SECRETS, Json, key_of
from holdfast_component_reconciler.api.inventory import (
    API_SERVICE,
    CRD,
    has_keep_policy,
    id_of,
    owner_label,
)
from holdfast_component_reconciler.api.names import HELM_STORAGE
from holdfast_component_reconciler.api.revision import Rendered, Takeover
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.plan.helm_marks import is_of_release
from holdfast_component_reconciler.takeover.helm_records import Record, decode_record
from holdfast_component_reconciler.workers.pool import Workers

_RELEASE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?")
_BUSY = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")


@dataclass(frozen=True, repr=False)
class LiveRelease:
    """A Helm release that is about to be taken over."""

    revision: int
    #: It has been deployed once, so its install hooks have run.
    installed: bool
    #: The chart's name and version, and the values that its user gave.
    chart: tuple[str, str]
    values: Json
    objects: tuple[Rendered, ...]


async def find(component: Component, target: Target, workers: Workers) -> LiveRelease | None:
    """Read the Component's Helm release, or return None if there is none. Raises Forbidden."""
    listed, name = await _records(component, target.client, "helm,holdfast"), _name_of(component)
    if not (
        records := [record for record in listed if record["metadata"]["labels"]["owner"] == "helm"]
    ):
        return await _orphaned(listed[-1], component, target, workers) if listed else None
    if (state := _state(records[-1])) == "uninstalled":
        return None
    if component.spec.adoption_policy == "Never":
        raise ComponentError(f"{name} exists already, and spec.adoptionPolicy is Never")
    if state in _BUSY:
        raise Retriable(f"{name} is {state}; it is taken over once helm has finished")
    # A failed upgrade may have left objects beside those of the last good one.
    good = [at for at, record in enumerate(records) if _state(record) in ("deployed", "superseded")]
    read = []
    for wanted in (records[good[-1] if good else -1], records[-1])[: 1 + (state != "deployed")]:
        secret = await target.client.get(SECRETS, key_of(wanted))
        read.append(
            await _read_record(secret, f"{name}: its record {key_of(wanted).name}", workers)
        )
    objects = {
        id_of(rendered.body, component.target_namespace): rendered
        for _, listed in read
        for rendered in listed
    }
    last = read[-1][0]
    chart = last.chart.metadata.name, last.chart.metadata.version
    return LiveRelease(last.version, bool(good), chart, last.config or {}, tuple(objects.values()))


async def _orphaned(
    record: Json, component: Component, target: Target, workers: Workers
) -> LiveRelease | None:
    """Find a release that an earlier Component took over and left running. Its record is stale."""
    secret = await target.client.get(SECRETS, key_of(record))
    last, objects = await _read_record(secret, f"the Secret {key_of(record)}", workers)
    running = await _live(_unless_kept(objects), component, target)
    return LiveRelease(last.version, True, ("", ""), {}, ()) if running else None


async def refuse_unseen(rendered: Sequence[Rendered], component: Component, target: Target) -> None:
    """Refuse to install over a release whose records we may not read: it draws new passwords."""
    if component.spec.adoption_policy != "Always" and any(
        is_of_release(obj, component) and not owner_label(obj)
        for obj in await _live(rendered, component, target)
    ):
        raise ComponentError(
            f"{_name_of(component)} exists already, and taking it over needs list, get and patch "
            "on Secrets there; the adoption policy Always would install over it instead"
        )


async def _live(rendered: Sequence[Rendered], component: Component, target: Target) -> list[Json]:
    """Read the metadata of those objects that exist and may be read."""

    async def read(obj: Rendered) -> Json | None:
        _, kind, namespace, name = id_of(obj.body, component.target_namespace)
        with contextlib.suppress(ApiError, ValueError):
            if resource := await target.mapper.locate(obj.body["apiVersion"], kind):
                key = Key(namespace if resource.namespaced else "", name)
                return await target.client.find(resource, key, metadata_only=True)
        return None

    return list(filter(None, await gather_limited(rendered, read)))


def _unless_kept(objects: Sequence[Rendered]) -> list[Rendered]:
    return [rendered for rendered in objects if not has_keep_policy(rendered.body)]


def _name_of(component: Component) -> str:
    return f"the Helm release {component.target_namespace}/{component.release_name}"


async def takeover_of(
    release: LiveRelease, rendered: Sequence[Rendered], component: Component, target: Target
) -> Takeover:
    # A cluster-scoped object gets the namespace too, which is the same in both renders.
    wanted, leftovers = {id_of(obj.body, component.target_namespace) for obj in rendered}, []
    for body in (obj.body for obj in _unless_kept(release.objects)):
        if id_of(body, component.target_namespace) in wanted:
            continue
        if resource := await target.mapper.locate(body["apiVersion"], body["kind"]):
            metadata = {field: body["metadata"].get(field) for field in ("name", "namespace")}
            leftover: Json = {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "metadata": metadata,
            }
            if (resource.group, resource.kind) in (CRD, API_SERVICE):  # for finding its instances
                leftover["spec"] = body.get("spec")
            leftovers.append(Rendered(leftover, "the Helm release"))
    return Takeover(release.revision, len(release.objects), tuple(leftovers))


async def set_aside(component: Component, target: Target) -> None:
    """Relabel the release's records, so that helm cannot find them and uninstall the workload."""
    for record in await _records(component, target.client, "helm"):
        relabelled = {
            "resourceVersion": record["metadata"]["resourceVersion"],
            "labels": {"owner": "holdfast"},
        }
        with contextlib.suppress(NotFound):
            await target.client.merge_patch(
                SECRETS, key_of(record), {"metadata": relabelled}, metadata_only=True
            )


async def _records(component: Component, client: Client, owners: str) -> list[Json]:
    """List the metadata of the release's records, oldest first."""
    if not _RELEASE_NAME.fullmatch(component.release_name):
        return []
    labels = f"owner in ({owners}),name={component.release_name}"
    storage = component.annotations.get(HELM_STORAGE) or component.target_namespace
    if not re.fullmatch(DNS_LABEL, storage):
        raise ComponentError(f"{storage!r} is no namespace in which Helm could keep its records")
    selection = Selection(storage, labels, "type=helm.sh/release.v1", metadata_only=True)
    listed = [record async for record in client.items(SECRETS, selection)]
    return sorted(
        listed, key=lambda record: (len(record["metadata"]["name"]), record["metadata"]["name"])
    )


def _state(record: Json) -> str:
    return str(record["metadata"]["labels"].get("status", "unknown"))


async def _read_record(secret: Json, name: str, workers: Workers) -> tuple[Record, list[Rendered]]:
    return await workers.run(f"reading {name}", decode_record, secret, name)
