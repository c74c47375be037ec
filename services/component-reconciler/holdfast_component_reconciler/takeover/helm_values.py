"""Keeping a Helm release's random values, so that its takeover restarts no Pod."""

import contextlib
import re
from collections.abc import Sequence

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import Id, id_of
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.plan.manifests import normalized
from holdfast_component_reconciler.takeover.random_values import with_deployed_values

_CHECKSUM = re.compile(r"[0-9a-f]{32,128}")


def as_installed(
    first: Sequence[Rendered], second: Sequence[Rendered], installed: Sequence[Rendered]
) -> tuple[Rendered, ...]:
    """Return `first`, with what helm `installed` wherever a `second` render of it differs."""
    others, old = _by_id(second), _by_id(installed)
    objects = []
    for rendered in first:
        body, id_ = rendered.body, id_of(rendered.body)
        if id_ in others and id_ in old and (own := _comparable(body)):
            body = with_deployed_values(own, others[id_], old[id_])
        objects.append(Rendered(body, rendered.origin))
    settings = [
        rendered.body
        for rendered in objects
        if rendered.body["kind"] in ("ConfigMap", "Secret") and id_of(rendered.body) in old
    ]
    if any(
        (setting.get("data") or {}) != (old[id_of(setting)].get("data") or {})
        for setting in settings
    ):
        return tuple(objects)
    return tuple(
        Rendered(_with_checksums(rendered.body, old.get(id_of(rendered.body))), rendered.origin)
        for rendered in objects
    )


def _with_checksums(body: Json, old: Json | None) -> Json:
    """Keep the installed checksum annotations of a Pod template.

    An install's checksum is often of a second draw of the passwords, which nothing repeats.
    """
    match body, old:
        case (
            {
                "spec": {
                    "template": {"metadata": {"annotations": dict(new)} as metadata} as template
                }
            },
            {"spec": {"template": {"metadata": {"annotations": dict(before)}}}},
        ):
            kept = {
                k: before[k]
                for k, v in new.items()
                if "checksum" in k.lower()
                and all(_CHECKSUM.fullmatch(str(text)) for text in (v, before.get(k)))
            }
            template = {**template, "metadata": {**metadata, "annotations": new | kept}}
            return {**body, "spec": {**body["spec"], "template": template}}
    return body


def _by_id(objects: Sequence[Rendered]) -> dict[Id, Json]:
    return {
        id_of(rendered.body): body for rendered in objects if (body := _comparable(rendered.body))
    }


def _comparable(body: Json) -> Json | None:
    """Fold a Secret's stringData into data.

    Returns None for an object that the plan will refuse.
    """
    with contextlib.suppress(ValueError):
        return normalized(body, body["metadata"].get("namespace") or None)
    return None
