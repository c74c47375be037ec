"""Finding the objects of a render that some Component has deployed before.

They were retained, orphaned, restored from a backup, or are about to be handed over.
"""

import contextlib
from collections.abc import Iterable, Sequence

from holdfast_common import ApiError, Key
from holdfast_common.concurrency import each_of
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.api.inventory import (
    CLAIM,
    CRD,
    NAMESPACE,
    READY,
    SECRET,
    STATEFUL_SET,
    Id,
    Inventory,
    Item,
    id_of,
    owner_label,
    type_of,
)
from holdfast_component_reconciler.api.names import DIGEST, LEFT_BEHIND, OWNER_ID
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.holdings import CLAIMS
from holdfast_component_reconciler.apply.manifests import normalized
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.plan.data import claim_stems, stem_of
from holdfast_component_reconciler.revisions.store import RevisionStore


async def survivors(objects: Iterable[Rendered], namespace: str, target: Target) -> Inventory:
    """Each with the digest that it is stamped with. `namespace` is for those that name none."""

    async def find(rendered: Rendered) -> Item | None:
        id_ = id_of(rendered.body, namespace)
        try:
            if not (resource := await target.mapper.find(rendered.body["apiVersion"], id_.kind)):
                return None
            key = Key(id_.namespace if resource.namespaced else "", id_.name)
            live = await target.client.find(resource, key, metadata_only=True)
        except (ApiError, ValueError) as error:
            # The plan or the write reports it. A passing fault must not look like a fresh start.
            if isinstance(error, ApiError) and error.transient and not id_.is_custom:
                raise
            return None
        if not live or not owner_label(live) or "deletionTimestamp" in live["metadata"]:
            return None
        digest = annotations_of(live).get(DIGEST) or "unknown"
        version = resource.api_version.rpartition("/")[2]
        return Item.found(
            id_._replace(namespace=key.namespace), version, digest=digest, phase=READY
        )

    return Inventory(filter(None, await each_of(list(objects), find)))


async def was_installed(
    found: Inventory, objects: Sequence[Rendered], namespace: str, target: Target
) -> bool:
    """Whether more is left of an earlier install than the frame that any new one needs too."""
    if any(item.id.type not in (NAMESPACE, CRD) for item in found):
        return True
    for body in (rendered.body for rendered in objects if type_of(rendered.body) == STATEFUL_SET):
        if stems := claim_stems(body):
            selection = Selection(id_of(body, namespace).namespace, LEFT_BEHIND, metadata_only=True)
            with contextlib.suppress(Forbidden):
                claims = [key_of(claim) async for claim in target.client.items(CLAIMS, selection)]
                if any(stem_of(Id(*CLAIM, *key)) in stems for key in claims):
                    return True
    return False


async def dropped_values(
    store: RevisionStore, component: Component, status: Status, secret: Json
) -> Json:
    """The keys that a Component's own live Secret had in stored revisions, and has no longer.

    Wrong values or a wrong chart can take a generated password out of a Secret that stays. The
    right chart then looks for it there, and would fail or draw one that does not fit its data.
    """
    if annotations_of(secret).get(OWNER_ID, "").partition("/")[2] != str(component.key):
        return {}
    id_, values = Id(*SECRET, *key_of(secret)), dict[str, str]()
    async for content in store.contents(component.key, status):
        generated = content.generated is None or id_.name in content.generated
        if not generated or content.kube_config != component.spec.kube_config:
            continue
        for body in (rendered.body for rendered in content.objects):
            if id_of(body, content.namespace) == id_:
                with contextlib.suppress(ValueError):  # then it was never applied
                    values = (normalized(body, id_.namespace).get("data") or {}) | values
    present = secret.get("data") or {}
    return {key: value for key, value in values.items() if value and key not in present}
