"""Telling upstream's Component CRD, or that of release 0.1.0, from ours."""

import contextlib

from holdfast_common import KubeError
from holdfast_common.kube.objects import Resource
from holdfast_common.kube.openapi import has_field
from holdfast_inspect.session import Session

OLDER_CRD = (
    "its CRD is upstream's or an older one, and lacks the sources git, helm and oci, and the "
    "fields for history, rollback and approval; `holdfast crds --group core.cs.sap.com` prints ours"
)


async def is_older_crd(session: Session, components: Resource) -> bool:
    with contextlib.suppress(KubeError):  # a schema is published later than its kind
        return not await has_field(session.discovery, components, ("status", "history"))
    return False
