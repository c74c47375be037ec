"""Taking over a release that helm installed: reading its records, and setting them aside.

They are read and written with the Component's identity, in its target cluster.
"""

import base64
import contextlib
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from holdfast_common import NotFound
from holdfast_common.concurrency import in_thread
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import SECRETS, Json, annotations_of, key_of, split_api_version
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inventory import API_SERVICE, CRD
from holdfast_component_reconciler.api.revision import Rendered, Takeover
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.render.documents import read_objects

_LARGEST_RECORD = 64 << 20
_RELEASE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?")
_BUSY = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")


class _ChartMetadata(msgspec.Struct, frozen=True):
    name: str = ""
    version: str = ""


class _Chart(msgspec.Struct, frozen=True):
    metadata: _ChartMetadata


class _Record(msgspec.Struct, frozen=True):
    version: int
    chart: _Chart
    manifest: str = ""
    config: Json | None = None


@dataclass(frozen=True, repr=False)
class LiveRelease:
    revision: int
    #: It has been deployed once, so its install hooks have run.
    installed: bool
    #: The chart's name and version, and the values that its user gave.
    chart: tuple[str, str]
    values: Json
    objects: tuple[Rendered, ...]


async def find(component: Component, target: Target) -> LiveRelease | None:
    """None if helm has no such release, or none that the Component's identity may see."""
    try:
        records = await _records(component, target.client)
    except Forbidden:
        return None
    name = f"the Helm release {component.target_namespace}/{component.release_name}"
    if not records or (state := _state(records[-1])) == "uninstalled":
        return None
    if component.spec.adoption_policy == "Never":
        raise ComponentError(f"{name} exists already, and spec.adoptionPolicy is Never")
    if state in _BUSY:
        raise Retriable(f"{name} is {state}; it is taken over once helm has finished")
    # A failed upgrade may have left objects beside those of the last good one.
    good = [at for at, each in enumerate(records) if _state(each) in ("deployed", "superseded")]
    read = []
    for each in (records[good[-1] if good else -1], records[-1])[: 1 + (state != "deployed")]:
        secret = await target.client.get(SECRETS, key_of(each))
        read.append(await in_thread(_decode, secret, f"{name}: its record {key_of(each).name}"))
    objects = {_place(e.body, component): e for _, listed in read for e in listed}
    last = read[-1][0]
    chart = last.chart.metadata.name, last.chart.metadata.version
    return LiveRelease(last.version, bool(good), chart, last.config or {}, tuple(objects.values()))


async def takeover_of(
    release: LiveRelease, rendered: Sequence[Rendered], component: Component, target: Target
) -> Takeover:
    wanted, leftovers = {_place(each.body, component) for each in rendered}, []
    for body in (each.body for each in release.objects):
        kept = str(annotations_of(body).get("helm.sh/resource-policy")).strip().lower() == "keep"
        if kept or _place(body, component) in wanted:
            continue
        if resource := await target.mapper.locate(body["apiVersion"], body["kind"]):
            metadata = {each: body["metadata"].get(each) for each in ("name", "namespace")}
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
    """helm finds its records by their label, so it can no longer uninstall the workload."""
    for each in await _records(component, target.client):
        relabelled = {
            "resourceVersion": each["metadata"]["resourceVersion"],
            "labels": {"owner": "holdfast"},
        }
        with contextlib.suppress(NotFound):
            await target.client.merge_patch(
                SECRETS, key_of(each), {"metadata": relabelled}, metadata_only=True
            )


async def _records(component: Component, client: Client) -> list[Json]:
    """Their metadata, oldest first."""
    if not _RELEASE_NAME.fullmatch(component.release_name):
        return []
    labels = f"owner=helm,name={component.release_name}"
    selection = Selection(
        component.target_namespace, labels, "type=helm.sh/release.v1", metadata_only=True
    )
    listed = [each async for each in client.items(SECRETS, selection)]
    return sorted(
        listed, key=lambda each: (len(each["metadata"]["name"]), each["metadata"]["name"])
    )


def _state(record: Json) -> str:
    return str(record["metadata"]["labels"].get("status", "unknown"))


def _decode(secret: Json, name: str) -> tuple[_Record, list[Rendered]]:
    """No error quotes the record, which holds the release's Secrets."""
    try:
        data = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        if data.startswith(b"\x1f\x8b"):  # old releases were not compressed
            data = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, _LARGEST_RECORD)
        record = msgspec.json.decode(data, type=_Record)
        return record, read_objects(record.manifest, name)
    except (KeyError, ValueError, zlib.error, msgspec.MsgspecError, ComponentError):
        raise ComponentError(f"{name} cannot be read, or holds more than 64 MiB") from None


def _place(body: Json, component: Component) -> tuple[str, ...]:
    """A cluster-scoped object gets a namespace here too, which is the same in both renders."""
    metadata = body["metadata"]
    namespace = metadata.get("namespace") or component.target_namespace
    return (
        split_api_version(body["apiVersion"])[0],
        body["kind"],
        str(namespace),
        str(metadata.get("name")),
    )
