"""Adding and removing one finalizer without disturbing anyone else's."""

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Entry, Resource, entry_of


async def add_finalizer(
    client: Client, resource: Resource, entry: Entry[object], finalizer: str
) -> Entry[object]:
    """Add the finalizer, and return the object as it is now.

    Raises Conflict if the object has changed since `entry` was read.
    """
    if finalizer in entry.finalizers:
        return entry
    return await _write(client, resource, entry, [*entry.finalizers, finalizer])


async def remove_finalizer(
    client: Client, resource: Resource, entry: Entry[object], finalizer: str
) -> Entry[object]:
    """Remove the finalizer, and return the object as it is now.

    Raises Conflict if the object has changed since `entry` was read.
    """
    if finalizer not in entry.finalizers:
        return entry
    others = [name for name in entry.finalizers if name != finalizer]
    return await _write(client, resource, entry, others)


async def _write(
    client: Client, resource: Resource, entry: Entry[object], finalizers: list[str]
) -> Entry[object]:
    # A merge patch replaces the whole list, so it is safe only with the resourceVersion.
    patch = {"metadata": {"resourceVersion": entry.resource_version, "finalizers": finalizers}}
    written = await client.merge_patch(resource, entry.key, patch, metadata_only=True)
    return entry_of(written, entry.fields)
