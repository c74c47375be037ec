"""One pass's guarded writes to its Component, and the Events that follow from them."""

from datetime import UTC, datetime

import structlog

from holdfast_common import add_finalizer, remove_finalizer
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Entry, Json, entry_of
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.shared import Shared

log = structlog.get_logger()


class StatusWriter:
    def __init__(self, shared: Shared, obj: Json) -> None:
        self.entry: Entry[object] = entry_of(obj, None)
        self.stored: Json = obj.get("status") or {}
        self.subject = ObjectReference(
            shared.triggers.components.resource, self.entry.key, self.entry.uid
        )
        self._shared = shared

    async def write(self, status: Json, timing: Timing) -> None:
        """Raises Conflict if the Component has changed since it was read."""
        before = self.stored
        if not lifecycle.worth_writing(before, status, timing, datetime.now(UTC)):
            return
        written = await self._shared.client.replace_status(
            self.subject.resource, self.entry, status
        )
        self.entry, self.stored = entry_of(written, None), written.get("status") or {}
        self._announce(before, status)

    async def refresh(self) -> None:
        """After a pass was cut short, perhaps in the middle of a write of ours."""
        obj = await self._shared.client.get(self.subject.resource, self.entry.key)
        entry = entry_of(obj, None)
        if (entry.uid, entry.generation) == (self.entry.uid, self.entry.generation):
            self.entry, self.stored = entry, obj.get("status") or {}

    async def set_finalizer(self, *, present: bool) -> None:
        change = add_finalizer if present else remove_finalizer
        self.entry = await change(self._shared.client, self.subject.resource, self.entry, OPERATOR)

    def _announce(self, before: Json, status: Json) -> None:
        old, new = map(lifecycle.ready_condition, (before, status))
        if not new or (old.get("reason"), old.get("message")) == (new["reason"], new["message"]):
            return
        events = self._shared.events
        record = events.warning if status["state"] == "Error" else events.normal
        record(self.subject, new["reason"], new["message"])
        if (before.get("state"), old.get("reason")) != (status["state"], new["reason"]) or status[
            "state"
        ] in ("Error", "Ready"):
            self._shared.notifier.send(self.subject, status, new["reason"], new["message"])
            log.info(
                "state changed", state=status["state"], reason=new["reason"], message=new["message"]
            )
