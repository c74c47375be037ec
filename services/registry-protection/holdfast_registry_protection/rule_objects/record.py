"""The ProtectionRule itself: our finalizer on it, and its status.

A kind is named in the status before any of its objects gets the rule's finalizer, and until the
last has lost it. So after a crash the next process knows where to look.
"""

import functools
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple, cast

import structlog

from holdfast_common import Conflict, KubeError, add_finalizer, remove_finalizer
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import PROTECTION_RULES, Entry, Json, entry_of, managed_metadata
from holdfast_registry_protection.rule_objects.status import Health, Report
from holdfast_registry_protection.rule_objects.sweep import sweep

log = structlog.get_logger()

_OWN_FINALIZER = "holdfast.dev/release-protected"


class Fields(NamedTuple):
    """What the cache keeps of a ProtectionRule."""

    spec: Json
    status: Json
    managed: Json

    @property
    def recorded(self) -> list[str]:
        return list(self.status.get("protectedResources") or ())


def fields_of(obj: Json) -> Fields:
    return Fields(obj.get("spec") or {}, obj.get("status") or {}, managed_metadata(obj))


def own_finalizer(namespace: str) -> str:
    """Return our finalizer for rules. An instance limited to a namespace has one of its own."""
    return f"{namespace}.{_OWN_FINALIZER}".removeprefix(".")


def is_own_finalizer(finalizer: str, namespace: str) -> bool:
    """Tell whether an instance of this scope has done all that the finalizer waits for."""
    if namespace:
        return finalizer == own_finalizer(namespace)
    return f".{finalizer}".endswith(f".{_OWN_FINALIZER}")


def _same_spec(live: Entry[Fields], entry: Entry[Fields]) -> bool:
    return not live.terminating and (live.uid, live.generation) == (entry.uid, entry.generation)


class Record:
    """One ProtectionRule object, with the reads and writes that its reconciler makes."""

    def __init__(self, client: Client, entry: Entry[Fields], namespace: str) -> None:
        #: The newest state that we know, from the watch or from our own write.
        self.entry = entry
        self._client = client
        self._namespace = namespace
        self._reported: Report | None = None
        self._live = FreshRead(self._read)

    async def confirm(self, entry: Entry[Fields]) -> None:
        """Raise Conflict unless the live rule is still what the cached `entry` says."""
        if not any(_same_spec(live, entry) for live in await self._live.get()):
            raise Conflict(409, "the rule has changed")

    async def release(self, entry: Entry[Fields], resources: Collection[str]) -> None:
        """Take the finalizer off all objects of what `entry` has given up. Raises KubeError."""
        for resource in resources:
            is_due = functools.partial(self._is_given_up, entry, resource)
            try:
                released = await sweep(
                    self._client, resource, entry.key.name, self._namespace, is_due
                )
            except Conflict:
                raise
            except KubeError as error:
                raise KubeError(f"cannot release {resource}: {error}") from error
            log.info("released all", resource=resource, count=released)

    async def hold(self) -> None:
        finalizer = own_finalizer(self._namespace)
        if finalizer not in (entry := self.entry).finalizers:
            self._written(
                entry, await add_finalizer(self._client, PROTECTION_RULES, entry, finalizer)
            )

    async def let_go(self) -> None:
        for finalizer in self.entry.finalizers:
            if is_own_finalizer(finalizer, self._namespace):
                entry = self.entry
                self._written(
                    entry, await remove_finalizer(self._client, PROTECTION_RULES, entry, finalizer)
                )

    async def report(
        self, generation: int, health: Health, count: int | None, recorded: Collection[str]
    ) -> None:
        """Write the status if there is news, so that two instances do not overwrite each other."""
        entry = self.entry
        report = Report(generation, health, count, tuple(sorted(recorded)))
        before = entry.fields.status
        intact = before and set(recorded) <= set(entry.fields.recorded)
        if report == self._reported and intact:
            return
        if (status := report.status(before, datetime.now(UTC))) != before:
            managed = entry.fields.managed
            obj = await self._client.replace_status(PROTECTION_RULES, entry, status, managed)
            self._written(entry, entry_of(obj, fields_of(obj)))
        self._reported = report

    async def _is_given_up(self, entry: Entry[Fields], resource: str) -> bool:
        for live in await self._live.get():
            if live.uid != entry.uid:  # a successor has the same finalizer, and answers for it
                return resource not in live.fields.recorded
            if not (live.terminating or _same_spec(live, entry)):
                raise Conflict(409, "the rule has changed")
        return True

    async def _read(self) -> list[Entry[Fields]]:
        """Read the live rule with a list, since the watch needs that right anyway."""
        selection = Selection(fields=f"metadata.name={self.entry.key.name}")
        listed = self._client.items(PROTECTION_RULES, selection)
        return [entry_of(obj, fields_of(obj)) async for obj in listed]

    def _written(self, before: Entry[Fields], after: Entry[object]) -> None:
        if self.entry is before:  # else the watch has been quicker
            self.entry = cast(Entry[Fields], after)
