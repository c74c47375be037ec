"""A rule's finalizer writes, carried out or, in a dry run, only imagined."""

from typing import Any

from holdfast_common.finalizers import add_finalizer, remove_finalizer
from holdfast_common.kube.client import Client
from holdfast_common.kube.events import Subject
from holdfast_common.kube.objects import Entry, Resource
from holdfast_common.refcount.reporter import Reporter


class Writer:
    dry_run = False

    def has(self, entry: Entry[object], finalizer: str) -> bool:
        return finalizer in entry.finalizers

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
        await (add_finalizer if present else remove_finalizer)(client, resource, entry, finalizer)

    def on_change(self, old: Entry[Any] | None, new: Entry[Any] | None) -> None:
        pass


class DryRunWriter(Writer):
    """Goes on as if its writes had happened, so each counts once and later steps show too."""

    dry_run = True

    def __init__(self, reporter: Reporter) -> None:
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
        self._reporter.would(action, Subject(resource, entry.key, entry.uid))

    def on_change(self, old: Entry[Any] | None, new: Entry[Any] | None) -> None:
        if old is not None and new is None:
            self._imagined.pop(old.uid, None)
