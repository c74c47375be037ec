"""Undoing what SolAr's whole-object writes and its own controller do to Components."""

import functools
import time

import structlog

from holdfast_common import ApiError, Iteration, Key, NotFound, Requeue, add_finalizer
from holdfast_common.kube import codec
from holdfast_common.kube.errors import AlreadyExists
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Entry, Json, Resource
from holdfast_common.protection import live_referrers
from holdfast_common.protection.binding import Marks
from holdfast_common.protection.rules import ALLOW_DELETE
from holdfast_common.protection.running import RunningRule
from holdfast_component_gc.keep_record import KeepRecord
from holdfast_component_gc.names import FINALIZER, KEEP_ANNOTATION, KEEP_SEEN
from holdfast_component_gc.overwrites import Keep, keep_of, lost_finalizer, successor_of
from holdfast_component_gc.repair_state import RepairState

log = structlog.get_logger()

#: Whoever took the finalizer may be about to delete the Component, and gets this long to do so.
_HEAD_START = 2.0
#: Stands for the record in the queue.
_RECORD = Key("", "")


class OverwriteRepairController:
    """Puts back the `keep` annotation, the finalizer or the Component that a write has erased."""

    def __init__(
        self, iteration: Iteration, rule: RunningRule, memory: RepairState, record: KeepRecord
    ) -> None:
        assert rule.view.protected
        self._iteration = iteration
        self._client = iteration.client
        self._rule = rule
        self._components = components = rule.view.protected
        self._resource: Resource = components.resource
        self._memory = memory
        self._namespace = iteration.manager_context.config.namespace
        self._record = record
        self._leading = iteration.manager_context.elected.is_set
        self._controller = iteration.controller(
            "component-mending",
            self._reconcile,
            components,
            after_trying=rule.view.others,
            all_keys=self._all_keys,
            unfinished=functools.partial(list, memory.vanished),
            follow_primary=False,
        )
        components.on_change.append(self._component_changed)
        rule.view.subscribe(lambda _: None, self._use_changed)

    def _all_keys(self) -> list[Key]:
        marked = (
            entry.key for entry in self._components.cache if _keep_of(entry) is not Keep.BLANK
        )
        return [_RECORD, *self._memory.vanished, *marked]

    def _use_changed(self, key: Key) -> None:
        if (entry := self._rule.view.get(key)) and not self._rule.view.held(key):
            self._memory.emptied[key] = True
            if entry.uid in self._memory.stripped:
                self._controller.enqueue(key)

    def _component_changed(self, old: Entry[Marks] | None, new: Entry[Marks] | None) -> None:
        """Note what only the step from one state to the next can show."""
        entry, memory = new or old, self._memory
        if entry is None:
            return
        key = entry.key
        due = _keep_of(entry) is not Keep.BLANK or bool(self._record.get(key))
        if old and new and lost_finalizer(old, new):
            memory.stripped[new.uid], due = time.monotonic(), True
        if not self._leading():  # a standby cannot tell the leader's writes from others'
            return
        if old and not new:
            stripped = FINALIZER in old.finalizers and old.uid not in memory.let_go
            last = old.fields.copy if stripped and old.terminating else None
            if copy := last and successor_of(codec.decode(last, lossy=True)):
                memory.vanished[key], due = copy, True
        elif new and _keep_of(new) is Keep.OFF:
            self._record.forget(key)
        elif old and new and _keep_of(new) is Keep.BLANK:
            was = _keep_of(old)
            if was is Keep.ON or (was is Keep.UNMARKED and lost_finalizer(old, new)):
                self._record.remember(key, new.uid, old.fields.observed.keep)
                due = True
        if due:
            self._controller.enqueue(key)

    async def _reconcile(self, key: Key) -> Requeue | None:
        await self._record.load()
        if key == _RECORD:
            for component in self._record.components:
                if self._namespace in ("", component.namespace):
                    self._controller.enqueue(component)
            return None
        if copy := self._memory.vanished.get(key):
            await self._restore(key, copy)
            del self._memory.vanished[key]
        entry = self._rule.view.get(key)
        await self._drop_if_gone(key, entry)
        try:
            if entry and not entry.terminating and not await self._repair_keep(entry):
                return await self._repair_finalizer(entry)
        except NotFound:
            pass
        finally:
            await self._record.save(key)
        return None

    async def _drop_if_gone(self, key: Key, entry: Entry[Marks] | None) -> None:
        kept = self._record.get(key)
        if kept and kept.uid != (entry and entry.uid):
            live = await self._client.find(self._resource, key, metadata_only=True)
            if not live or live["metadata"]["uid"] != kept.uid:
                self._record.forget(key)

    async def _repair_keep(self, entry: Entry[Marks]) -> bool:
        """Repair the `keep` annotations, and tell whether that took a write.

        After a write, the watch brings the Component back.
        """
        key, state, kept = entry.key, _keep_of(entry), self._record.get(entry.key)
        if state is Keep.OFF:
            self._record.forget(key)
        elif state is Keep.ON:
            self._record.remember(key, entry.uid, entry.fields.observed.keep)
        elif state is Keep.UNMARKED:
            await self._annotate(entry, {KEEP_SEEN: entry.uid})
            return True
        elif kept and kept.uid == entry.uid:
            await self._annotate(entry, {KEEP_SEEN: entry.uid, KEEP_ANNOTATION: kept.value})
            message = (
                f"A write of the whole object erased {KEEP_ANNOTATION}, so it was put back. "
                "To end it, remove that annotation alone"
            )
            log.warning(message)
            subject = ObjectReference(self._resource, key, entry.uid)
            self._iteration.events.warning(subject, "KeepRestored", message)
            return True
        return False

    async def _annotate(self, entry: Entry[Marks], annotations: Json) -> None:
        metadata = {"resourceVersion": entry.resource_version, "annotations": annotations}
        await self._client.merge_patch(
            self._resource, entry.key, {"metadata": metadata}, metadata_only=True
        )

    async def _repair_finalizer(self, entry: Entry[Marks]) -> Requeue | None:
        """Put back a finalizer that another controller took along with the last version.

        The engine then collects the Component as usual, under all collection limits.
        """
        memory = self._memory
        if FINALIZER in entry.finalizers:
            memory.stripped.pop(entry.uid, None)
        elif (at := memory.stripped.get(entry.uid)) and entry.key in memory.emptied:
            if (wait := at + _HEAD_START - time.monotonic()) > 0:
                return Requeue(wait)
            await add_finalizer(self._client, self._resource, entry, FINALIZER)
            log.info("put back the finalizer that another controller took with the last version")
        return None

    async def _restore(self, key: Key, copy: Json) -> None:
        rule = self._rule
        if not rule.view.held(key):
            return
        if not (
            holders := (await live_referrers.find_holders(self._client, rule.bound, [key]))[key]
        ):
            return
        body = copy | {
            "apiVersion": self._resource.api_version,
            "kind": self._resource.kind,
        }
        try:
            created = await self._client.create(self._resource, body)
        except ApiError as error:
            if error.transient:
                raise
            if not (isinstance(error, AlreadyExists | NotFound) or error.namespace_terminating):
                rule.reporter.restore_failed(
                    ObjectReference(self._resource, key, ""), holders, error
                )
            return
        subject = ObjectReference(self._resource, key, created["metadata"]["uid"])
        did = (
            "used it when its finalizer was erased. "
            f"With {ALLOW_DELETE}=true it would have stayed away"
        )
        rule.reporter.restored(subject, holders, did)


def _keep_of(entry: Entry[Marks]) -> Keep:
    return keep_of(entry.fields.observed)
