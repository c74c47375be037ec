"""Finding the objects of a render that some Component has deployed before.

They were retained, orphaned, restored from a backup, or are about to be handed over.
"""

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from holdfast_common import ApiError, Key
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import CLAIMS, Json, annotations_of, key_of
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
    is_left_behind,
    owner_label,
    type_of,
)
from holdfast_component_reconciler.api.names import (
    DIGEST,
    LEFT_BEHIND,
    UNFINISHED_INSTALL,
)
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.plan.data import claim_stems, stem_of


class Survivors(NamedTuple):
    """The objects of a render that exist already with a Component's label."""

    #: Each with the digest that it is stamped with.
    inventory: Inventory
    #: One of them shows that an install has been completed.
    installed: bool


async def survivors(
    objects: Iterable[Rendered], namespace: str, target: Target, *, anyones: bool = False
) -> Survivors:
    """Look the objects up. `namespace` is for those that name none.

    With `anyones` they need no label, since another tool has deployed them.
    """
    proofs = []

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
        if (
            not live
            or not (anyones or owner_label(live))
            or "deletionTimestamp" in live["metadata"]
        ):
            return None
        proofs.append(_shows_install(id_, live))
        digest = annotations_of(live).get(DIGEST) or "unknown"
        version = resource.api_version.rpartition("/")[2]
        return Item.found(
            id_._replace(namespace=key.namespace), version, digest=digest, phase=READY
        )

    return Survivors(
        Inventory(filter(None, await gather_limited(list(objects), find))), any(proofs)
    )


def _shows_install(id_: Id, live: Json) -> bool:
    """Tell whether an object proves that an install was completed.

    Any install needs its Namespace and CRDs, and a password without its data is of no use.
    """
    frame = id_.type in (NAMESPACE, CRD) or (id_.type == SECRET and is_left_behind(live))
    return not frame and UNFINISHED_INSTALL not in annotations_of(live)


async def was_installed(
    found: Survivors, objects: Sequence[Rendered], namespace: str, target: Target
) -> bool:
    """Tell whether the survivors, or a StatefulSet's claims, are left of a completed install."""
    if found.installed:
        return True
    for body in (rendered.body for rendered in objects if type_of(rendered.body) == STATEFUL_SET):
        if stems := claim_stems(body):
            selection = Selection(id_of(body, namespace).namespace, LEFT_BEHIND, metadata_only=True)
            with contextlib.suppress(Forbidden):
                for claim in [claim async for claim in target.client.items(CLAIMS, selection)]:
                    id_ = Id(*CLAIM, *key_of(claim))
                    if stem_of(id_) in stems and _shows_install(id_, claim):
                        return True
    return False
