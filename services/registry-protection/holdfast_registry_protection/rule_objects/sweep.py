"""Taking a rule's finalizer off every object of a kind that it no longer protects."""

import contextlib
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from holdfast_common import Conflict, KubeError, NotFound, remove_finalizer
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.discovery import Discovery, State
from holdfast_common.kube.objects import Entry, Resource, entry_of


async def sweep(
    client: Client,
    qualified_name: str,
    finalizer: str,
    namespace: str,
    is_due: Callable[[], Awaitable[bool]],
) -> int:
    """Remove the finalizer until a list shows none left, and return how many were released.

    It ends early once `is_due`, which is asked before each release, says no. Raises KubeError.
    """
    if (resource := await _locate(client, qualified_name)) is None:
        return 0

    async def release(entry: Entry[None]) -> bool:
        if not await is_due():
            return False
        with contextlib.suppress(Conflict, NotFound):  # the next list shows it, if it is there
            if finalizer in (await remove_finalizer(client, resource, entry, finalizer)).finalizers:
                raise KubeError(f"something puts the finalizer back on {entry.key}")
            return True
        return False

    released, selection = 0, Selection(namespace or None, metadata_only=True)
    while left := [
        entry_of(obj, None)
        async for obj in client.items(resource, selection)
        if finalizer in obj["metadata"].get("finalizers", ())
    ]:
        released += sum(await gather_limited(left, release))
        if not await is_due():
            break
    return released


async def _locate(client: Client, qualified_name: str) -> Resource | None:
    """Find the resource in whichever version is served now, or return None if it is gone."""
    plural, _, group = qualified_name.partition(".")
    discovery, versions = Discovery(client), [f"{group}/v1" if group else "v1"]
    if group and (served := await discovery.document(f"/apis/{quote(group)}")):
        versions += [version["groupVersion"] for version in served["versions"]]
    found = await discovery.locate(plural, versions)
    if found.state in (State.ELSEWHERE, State.FAILED):
        raise KubeError(found.explanation)
    return found.resource
