"""A rule's finalizer writes, carried out or, in a dry run, only imagined."""

from typing import Any

from holdfast_common.finalizers import add_finalizer, remove_finalizer
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Conflict
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Entry, Resource
from holdfast_common.protection.reporter import Reporter


class Writer:
    """Writes finalizers.

    It remembers a removal until the cache shows it, so that it is not counted and sent again.
    """

    dry_run = False

    def __init__(self) -> None:
        #: By UID, the resourceVersion that a finalizer was taken from, and the finalizer.
        self._removed: dict[str, tuple[str, str]] = {}

    def has(self, entry: Entry[object], finalizer: str) -> bool:
        return finalizer in entry.finalizers and not self._was_removed(entry, finalizer)

    async def set(
        self,
        client: Client,
        resource: Resource,
        entry: Entry[object],
        finalizer: str,
        *,
        present: bool,
        action: str,
    ) -> None:
        if present:
            if self._was_removed(entry, finalizer):
                raise Conflict(409, "the cache does not show our own write yet")
            await add_finalizer(client, resource, entry, finalizer)
            return
        # Note it first, since the event that ends the note may come before the answer.
        self._removed[entry.uid] = entry.resource_version, finalizer
        left = entry
        try:
            left = await remove_finalizer(client, resource, entry, finalizer)
        finally:
            # It failed, or a webhook has put the finalizer back: no event will come.
            if left is entry or finalizer in left.finalizers:
                self._removed.pop(entry.uid, None)

    def on_change(self, old: Entry[Any] | None, new: Entry[Any] | None) -> None:
        if old is not None:
            self._removed.pop(old.uid, None)

    def _was_removed(self, entry: Entry[object], finalizer: str) -> bool:
        return self._removed.get(entry.uid) == (entry.resource_version, finalizer)


class DryRunWriter(Writer):
    """A writer that only imagines its writes, so that each counts once and later steps show."""

    dry_run = True

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self._reporter = reporter
        self._imagined: dict[str, dict[str, bool]] = {}

    def has(self, entry: Entry[object], finalizer: str) -> bool:
        return self._imagined.get(entry.uid, {}).get(finalizer, finalizer in entry.finalizers)

    async def set(
        self,
        client: Client,
        resource: Resource,
        entry: Entry[object],
        finalizer: str,
        *,
        present: bool,
        action: str,
    ) -> None:
        self._imagined.setdefault(entry.uid, {})[finalizer] = present
        self._reporter.would(action, ObjectReference(resource, entry.key, entry.uid))

    def on_change(self, old: Entry[Any] | None, new: Entry[Any] | None) -> None:
        if old is not None and new is None:
            self._imagined.pop(old.uid, None)
