"""Finding the generated values that a mistake has taken out of a Secret which stayed."""

import contextlib

from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.api.inventory import (
    SECRET,
    Id,
    id_of,
)
from holdfast_component_reconciler.api.names import (
    OWNER_ID,
)
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.plan.manifests import normalized
from holdfast_component_reconciler.revisions.store import RevisionStore


async def dropped_values(
    store: RevisionStore, component: Component, status: Status, secret: Json
) -> Json:
    """Return the keys that a Component's live Secret had in stored revisions, and has lost.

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
