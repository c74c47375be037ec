"""Comparing two renders of a Component, which takes no cluster. These are pure functions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inventory import (
    CRD,
    NAMESPACE,
    SECRET,
    Id,
    Inventory,
    Item,
    id_of,
)
from holdfast_component_reconciler.api.other_tools import flux_marks, is_skipped
from holdfast_component_reconciler.api.revision import Content
from holdfast_component_reconciler.api.spec import Component, TypePattern
from holdfast_component_reconciler.describe.removals import told
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.plan.changes import PlannedRemoval
from holdfast_component_reconciler.plan.data import is_data_kind
from holdfast_component_reconciler.plan.manifests import normalized
from holdfast_component_reconciler.plan.options import read_options
from holdfast_component_reconciler.plan.prune_limits import refuse_empty
from holdfast_component_reconciler.plan.removal import Facts, Occasion, Terms, decide_removal
from holdfast_component_reconciler.preview.comparison import ObjectDiff, ShownChange, shown
from holdfast_component_reconciler.redaction.redactor import Redactor

#: Without a cluster to ask, these and the kinds that begin with Cluster have no namespace.
_CLUSTER_SCOPED = (
    *("Namespace", "CustomResourceDefinition", "APIService", "PersistentVolume", "CSIDriver"),
    *("StorageClass", "IngressClass", "PriorityClass", "RuntimeClass", "GatewayClass"),
    *("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"),
    *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
)


@dataclass(frozen=True)
class Side:
    """A Component with what it renders."""

    component: Component
    content: Content
    #: The source's revision.
    revision: str = ""
    #: What the render had to do without.
    notes: tuple[str, ...] = ()

    @cached_property
    def objects(self) -> dict[Id, Json]:
        """The objects as they would be applied. Raises ComponentError for a bad one."""
        objects: dict[Id, Json] = {}
        for rendered in self.content.objects:
            kind = rendered.body["kind"]
            is_global = kind in _CLUSTER_SCOPED or (
                kind.startswith("Cluster") and kind != "Cluster"
            )
            try:
                body = normalized(rendered.body, None if is_global else self.content.namespace)
                read_options(annotations_of(body), self.component.spec)
                if objects.setdefault(id_ := id_of(body), body) is not body:
                    raise ValueError(f"{id_} comes twice")
            except ValueError as error:
                why = Redactor(self.content.secret_values())(str(error))
                raise ComponentError(f"{rendered.origin}: {kind}: {why}") from None
        return objects

    def checked(self) -> "Side":
        """Raise ComponentError for a render that the service would refuse."""
        refuse_empty(self.component, len(self.objects), Inventory())
        return self


def compare_renders(
    before: Side | None,
    after: Side | None,
    heirs: Mapping[Id, Key],
    data_kinds: Sequence[TypePattern],
    secrets: Collection[str],
) -> list[ShownChange]:
    """Show what changes from one render to the next. Without `after`, the Component is deleted.

    `heirs` has the Component that renders each object afterwards. `secrets` are masked.
    """
    if before and after and before.content is after.content:
        return []
    old, new = (side.objects if side else {} for side in (before, after))
    generated = (after.content.generated or ()) if after else ()
    changes = []
    for id_, body in new.items():
        if is_skipped(body) or (id_ in old and flux_marks(body).get("ssa") == "ifnotpresent"):
            continue
        if id_ not in old:
            changes.append(ObjectDiff("create", Item.found(id_, ""), None, body))
        elif body != old[id_]:
            is_random = id_.type == SECRET and id_.name in generated
            note = "it has generated values, which differ from render to render" * is_random
            changes.append(ObjectDiff("change", Item.found(id_, ""), old[id_], body, note))
    if before:
        owner = (after or before).component
        occasion = Occasion.PRUNE if after else Occasion.DELETION
        for id_, body in old.items():
            if id_ not in new:
                facts = Facts(receiver=heirs.get(id_), is_data=is_data_kind(id_, data_kinds))
                changes.append(_removed(id_, body, owner, occasion, facts))
    return shown(changes, Redactor(secrets))


def _removed(id_: Id, body: Json, owner: Component, occasion: Occasion, facts: Facts) -> ObjectDiff:
    spec = owner.spec
    item = Item.found(id_, "", delete_policy=read_options(annotations_of(body), spec).delete_policy)
    terms = Terms(
        occasion,
        home=None if spec.kube_config else owner.key.namespace,
        name=owner.key.name,
        deletes_data=spec.data_policy == "Delete",
    )
    removal = decide_removal(item, body, terms, facts)
    verb, note = told(PlannedRemoval(item, body, removal))
    may_hold = verb == "prune" and id_.type in (NAMESPACE, CRD)
    if may_hold:
        fate = "goes with it" if terms.deletes_data else "would keep it"
        note = f"any data in it {fate}, and only the cluster can tell whether there is some"
    data = may_hold or bool(removal.loss) or verb == "retain"
    return ObjectDiff(verb, item, body if verb == "prune" else None, None, note, data)
