"""A stand-in for the scheduler and the kubelet. It reports on Pods, and runs no container."""

from datetime import UTC, datetime

from holdfast_common.kube.client import Client
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.objects import PODS, Json, Key, Resource, key_of
from holdfast_common.kube.transport import Request
from holdfast_sandbox.pod_status import has_ended, status_of

NODE = "sandbox"

_NODES = Resource("v1", "nodes", "Node", False)


async def register_node(client: Client) -> None:
    """Create the Node. It has no address, so the API server dials nothing for logs or exec."""
    labels = {
        "kubernetes.io/hostname": NODE,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE, "labels": labels}}
    await client.apply(_NODES, node, field_manager="kubelet")
    key = Key("", NODE)
    ready = {"type": "Ready", "status": "True", "reason": "StandIn", "lastTransitionTime": _now()}
    await client.merge_patch(_NODES, key, {"status": {"conditions": [ready]}}, subresource="status")
    # Admission taints a new Node as not ready, and no node controller runs to lift that.
    await client.merge_patch(_NODES, key, {"spec": {"taints": None}})


async def advance(client: Client, pod: Json) -> None:
    """Take the Pod's next step, if it has one. The watch brings it back for the one after."""
    metadata, node = pod["metadata"], pod["spec"].get("nodeName")
    path = PODS.object_path(key_of(pod))
    if not node:
        if not pod["spec"].get("schedulingGates") and "deletionTimestamp" not in metadata:
            identity = {"name": metadata["name"], "uid": metadata["uid"]}
            binding = {"metadata": identity, "target": {"kind": "Node", "name": NODE}}
            await client.send(Request("POST", f"{path}/binding", body=binding))
    elif node != NODE:
        return
    elif not has_ended(pod):
        status = status_of(pod, _now())
        if any(pod["status"].get(name) != value for name, value in status.items()):
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
            await client.merge_patch(PODS, key_of(pod), patch, subresource="status")
    elif metadata.get("deletionGracePeriodSeconds"):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        await client.send(Request("DELETE", path, body=options))


def _now() -> str:
    return timestamp(datetime.now(UTC))
