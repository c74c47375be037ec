"""Listing the objects that may refer to others, straight from the API server."""

from collections.abc import AsyncIterator, Collection

from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import Json, Resource

_MOST_SEPARATE_LISTS = 8


async def list_referrers(
    client: Client,
    resource: Resource,
    namespaces: Collection[str] | None,
    *,
    page_size: int | None = None,
) -> AsyncIterator[Json]:
    """Yield at least the objects in the namespaces, or in all for None. Raises KubeError."""
    everywhere = namespaces is None or len(namespaces) > _MOST_SEPARATE_LISTS
    for namespace in [None] if everywhere else sorted(namespaces or ()):
        async for obj in client.items(resource, Selection(namespace, page_size=page_size)):
            yield obj
