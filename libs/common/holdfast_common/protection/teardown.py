"""Telling a tool's uninstall or clean-up from a person's DELETE.

A tool deletes an object before its referrers have gone. A refusal leaves a Helm release half
uninstalled, and sets the garbage collector back by minutes, while a finalizer only delays.
"""

from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import SECRETS, Json, annotations_of, is_path_segment

_AT_WORK = "status in (uninstalling,pending-install,pending-upgrade,pending-rollback)"


async def is_teardown(client: Client, request: Json) -> bool:
    """Tell whether an AdmissionReview's request comes from a controller or from Helm at work."""
    # Controllers name the UID that they mean, and kubectl never does.
    if ((request.get("options") or {}).get("preconditions") or {}).get("uid"):
        return True
    annotations = annotations_of(request["oldObject"])
    if "helm.sh/hook" in annotations:
        return True
    release = annotations.get("meta.helm.sh/release-name")
    namespace = annotations.get("meta.helm.sh/release-namespace", "")
    if not (release and is_path_segment(namespace)):
        return False
    busy = Selection(namespace, f"owner=helm,{_AT_WORK}", metadata_only=True)
    try:
        records = [secret async for secret in client.items(SECRETS, busy)]
    except Forbidden:
        return True
    return any(record["metadata"]["labels"].get("name") == release for record in records)
