"""Adding and removing one finalizer without disturbing anyone else's."""

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Entry, Resource


async def add_finalizer(
    client: Client, resource: Resource, entry: Entry[object], finalizer: str
) -> None:
    """Raises Conflict if the object is no longer what `entry` says."""
    if finalizer not in entry.finalizers:
        await _write(client, resource, entry, [*entry.finalizers, finalizer])


async def remove_finalizer(
    client: Client, resource: Resource, entry: Entry[object], finalizer: str
) -> None:
    """Raises Conflict if the object is no longer what `entry` says."""
    if finalizer in entry.finalizers:
        others = [each for each in entry.finalizers if each != finalizer]
        await _write(client, resource, entry, others)


async def _write(
    client: Client, resource: Resource, entry: Entry[object], finalizers: list[str]
) -> None:
    # A merge patch replaces the whole list, so it is safe only with the resourceVersion.
    metadata = {"resourceVersion": entry.resource_version, "finalizers": finalizers}
    await client.merge_patch(resource, entry.key, {"metadata": metadata}, metadata_only=True)
