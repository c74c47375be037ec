"""Making manifests of a revision's objects, for which the cluster has to say their scopes."""

import re
from collections.abc import Sequence

from holdfast_common.concurrency import in_thread
from holdfast_common.config.fields import DNS_LABEL, DNS_NAME
from holdfast_common.kube.errors import ServerError
from holdfast_common.kube.objects import split_api_version
from holdfast_component_reconciler.api.inventory import (
    CRD,
    Owner,
)
from holdfast_component_reconciler.api.revision import Content, Rendered
from holdfast_component_reconciler.api.spec import Spec
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.plan.manifests import Manifest, managed_types_of, manifests_of

_API_VERSION = re.compile(rf"({DNS_NAME}/)?{DNS_LABEL}")
_FEW = 100  # preparing more than these is worth a thread


async def prepare(
    content: Content, spec: Spec, component_digest: str, owner: Owner, mapper: RESTMapper
) -> list[Manifest]:
    namespaced = await _scopes(content.objects, spec, mapper)
    arguments = content, namespaced, spec, component_digest, owner
    few = len(content.objects) < _FEW
    return manifests_of(*arguments) if few else await in_thread(manifests_of, *arguments)


async def _scopes(
    rendered: Sequence[Rendered], spec: Spec, mapper: RESTMapper
) -> dict[tuple[str, str], bool]:
    """Find out whether each (apiVersion, kind) is namespaced, even one still to be installed."""
    types = {(obj.body["apiVersion"], obj.body["kind"]): obj for obj in reversed(rendered)}
    shipped = {
        (managed.group, managed.kind): at
        for at, obj in reversed(list(enumerate(rendered)))
        for managed in managed_types_of(obj.body)
    }
    scopes = {}
    for (api_version, kind), first in types.items():
        if not _API_VERSION.fullmatch(api_version):
            raise ComponentError(f"{first.origin}: {api_version!r} is not an apiVersion")
        group, _ = split_api_version(api_version)
        makers = [shipped[group, name] for name in (kind, "*") if (group, name) in shipped]
        maker = rendered[min(makers)].body if makers else None
        if maker and maker["kind"] == CRD[1]:
            scopes[api_version, kind] = maker["spec"].get("scope") != "Cluster"
            continue
        awaited = maker or any(
            pattern.matches(group, kind) for pattern in spec.additional_managed_types
        )
        try:
            resource = await mapper.find(api_version, kind)
        except ServerError:
            if not maker:
                raise
            resource = None  # its APIService has no backend yet
        if resource is None and not awaited:
            raise ComponentError(f"{first.origin}: the cluster serves no {kind} in {api_version}")
        named = bool(first.body["metadata"].get("namespace"))
        # A guess is corrected in the reconcile that first finds the kind served, before any write.
        scopes[api_version, kind] = resource.namespaced if resource else named
    return scopes
