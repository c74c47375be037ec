"""Flux's sources, which all publish `status.artifact`."""

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact

KINDS = {
    "gitrepositories": "GitRepository",
    "ocirepositories": "OCIRepository",
    "buckets": "Bucket",
    "helmcharts": "HelmChart",
}


def offer_of(source: Json) -> Artifact | str:
    """The source's artifact, or why it has no usable one."""
    status = source.get("status")
    status = status if isinstance(status, dict) else {}
    ready = find_condition(status, "Ready") or {}
    if ready.get("status") != "True":
        return f"is not ready: {ready['message']}" if ready.get("message") else "is not ready"
    if ready.get("observedGeneration") != source["metadata"].get("generation"):
        return "is not ready: Flux has not seen its latest change yet"
    artifact = status.get("artifact")
    parts = [artifact.get(name) for name in Artifact._fields] if isinstance(artifact, dict) else []
    if not parts or not all(part and isinstance(part, str) for part in parts):
        return "has no artifact with a url, digest and revision"
    return Artifact(*map(str, parts))
