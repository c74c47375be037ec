"""Asking whether a namespace is being deleted."""

from holdfast_common import Key
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import NAMESPACES


async def is_going(client: Client, namespace: str) -> bool:
    """Tell whether a namespace is terminating or gone. One that may not be read is neither."""
    try:
        found = await client.find(NAMESPACES, Key("", namespace), metadata_only=True)
    except Forbidden:
        return False
    return found is None or "deletionTimestamp" in found["metadata"]
