"""Recognizing the revision that a take-over has compared with the live objects."""

from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.names import HELM_HOOK, TAKEN_OVER_CONTENT
from holdfast_component_reconciler.api.revision import Content
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status


def checked_digest(content: Content) -> str:
    """Hash a render's objects but for the hooks, whose names may be random."""
    bodies = (rendered.body for rendered in content.objects)
    return digest_of([body for body in bodies if HELM_HOOK not in annotations_of(body)])


def runs_already(component: Component, content: Content, status: Status) -> bool:
    """Tell whether another tool has deployed just this, so it needs neither hooks nor approval."""
    checked = component.annotations.get(TAKEN_OVER_CONTENT)
    return bool(checked) and not status.last_applied_digest and checked == checked_digest(content)
