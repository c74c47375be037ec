"""What Helm's annotations on a live object say."""

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inventory import RUNS, Item, has_keep_policy
from holdfast_component_reconciler.api.names import HELM_HOOK, OPERATOR, RESOURCE_POLICY
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import drift


def is_of_release(live: Json, component: Component) -> bool:
    """Whether helm made it for the release that has the Component's name and namespace."""
    named = [annotations_of(live).get(f"meta.helm.sh/release-{e}") for e in ("name", "namespace")]
    return named == [component.release_name, component.target_namespace]


def is_marked_to_keep(live: Json) -> bool:
    """By someone else. A chart's own annotation has become the delete policy."""
    return has_keep_policy(live) and not drift.we_set_annotation(live, RESOURCE_POLICY)


def stays(item: Item, live: Json, *, deleting: bool) -> bool:
    """An upgrade removes no hook: charts render one only on install, or while it is missing."""
    hook = {HELM_HOOK, f"{OPERATOR}/apply-order"} <= annotations_of(live).keys()
    left_by_upgrade = hook and not deleting and item.id.type not in RUNS
    return not item.purged and (left_by_upgrade or is_marked_to_keep(live))
