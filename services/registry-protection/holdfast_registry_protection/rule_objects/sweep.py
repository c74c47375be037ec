"""Taking a rule's finalizer and mark off every object of a kind that it no longer protects."""

import contextlib
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from holdfast_common import Conflict, KubeError, NotFound
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.discovery import Discovery, State
from holdfast_common.kube.objects import Entry, Json, Resource, annotations_of, entry_of
from holdfast_common.protection.rules import FINALIZER_PREFIX, MARK_PREFIX
from holdfast_registry_protection.rule_objects.marker import release_patch


async def sweep(
    client: Client,
    qualified_name: str,
    rule: str,
    namespace: str,
    is_due: Callable[[], Awaitable[bool]],
) -> int:
    """Remove them until a list shows none left, and return how many were released.

    It ends early once `is_due`, which is asked before each release, says no. Raises KubeError.
    """
    if (resource := await _locate(client, qualified_name)) is None:
        return 0

    finalizer, mark = FINALIZER_PREFIX + rule, MARK_PREFIX + rule

    def carries(obj: Json) -> bool:
        return finalizer in obj["metadata"].get("finalizers", ()) or mark in annotations_of(obj)

    async def release(entry: Entry[None]) -> bool:
        if not await is_due():
            return False
        with contextlib.suppress(Conflict, NotFound):  # the next list shows it, if it is there
            patch = release_patch(entry, finalizer, mark)
            if carries(await client.merge_patch(resource, entry.key, patch, metadata_only=True)):
                raise KubeError(f"something puts the finalizer back on {entry.key}")
            return True
        return False

    released, selection = 0, Selection(namespace or None, metadata_only=True)
    while left := [
        entry_of(obj, None) async for obj in client.items(resource, selection) if carries(obj)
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
