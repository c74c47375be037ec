"""Kubernetes Events, written in the background so that they never hold up a reconcile."""

import asyncio
import contextlib
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import structlog
from cachetools import LRUCache

from holdfast_common.kube.client import Client
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import KubeError, NotFound
from holdfast_common.kube.objects import EVENTS, Json, Key, Resource

log = structlog.get_logger()

_MOST_WAITING = {"Warning": 10_000, "Normal": 1_000, "Minor": 200}
_MOST_REMEMBERED = 4096
_LONGEST_MESSAGE = 1024
_PAUSE = 0.02  # at most 50 a second, so that Events never crowd out real work
_PAUSE_FACTOR, _LONGEST_PAUSE = 4, 0.5  # a slow write shows a busy server, so the next waits longer
_PAUSE_AFTER_FAILURE = 1.0
_TRIES = 10


class ObjectReference(NamedTuple):
    """The object that an Event is about."""

    resource: Resource
    key: Key
    uid: str


@dataclass
class _Waiting:
    subject: ObjectReference
    reason: str
    message: str
    count: int = 0
    tries: int = 0


class EventRecorder:
    """Keeps one Event per object and reason: a repeat raises its count and renews its message."""

    def __init__(self, client: Client, component: str, *, enabled: bool = True) -> None:
        self._client = client
        self._component = component
        self._enabled = enabled
        self._host = socket.gethostname()
        self._results = client.transport.metrics.events
        self._waiting: dict[str, OrderedDict[tuple[str, str], _Waiting]] = {
            severity: OrderedDict() for severity in _MOST_WAITING
        }
        self._written: LRUCache[tuple[str, str], tuple[Key, int]] = LRUCache(_MOST_REMEMBERED)
        self._work = asyncio.Event()
        self._flushing = False
        #: Set while a warning or a flush is waiting.
        self._urgent = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        for result in ("written", "refused", "dropped"):
            self._results.labels(result)

    def normal(self, subject: ObjectReference, reason: str, message: str) -> None:
        self._record("Normal", _Waiting(subject, reason, message, 1))

    def warning(self, subject: ObjectReference, reason: str, message: str) -> None:
        self._record("Warning", _Waiting(subject, reason, message, 1))

    def minor(self, subject: ObjectReference, reason: str, message: str) -> None:
        """Record a normal Event of which there may be floods. It waits behind all others."""
        self._record("Minor", _Waiting(subject, reason, message, 1))

    async def flush(self, timeout: float) -> None:
        self._flushing = True
        self._urgent.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._idle.wait()
        self._flushing = False

    async def run(self) -> None:
        while True:
            await self._work.wait()
            severity = next((level for level, waiting in self._waiting.items() if waiting), None)
            if severity is None:
                self._work.clear()
                self._idle.set()
                continue
            _, event = self._waiting[severity].popitem(last=False)
            began = time.monotonic()
            try:
                await self._write(severity, event)
                self._results.labels("written").inc()
            except KubeError as error:
                await self._handle_failure(severity, event, error)
            await self._pause(time.monotonic() - began)

    async def _pause(self, took: float) -> None:
        if not self._flushing and not self._waiting["Warning"]:
            self._urgent.clear()
        await asyncio.sleep(_PAUSE)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(_PAUSE_FACTOR * took, _LONGEST_PAUSE) - _PAUSE):
                await self._urgent.wait()

    def _record(self, severity: str, event: _Waiting) -> None:
        if not self._enabled:
            return
        waiting = self._waiting[severity]
        series = event.subject.uid, event.reason
        if earlier := waiting.get(series):
            event.count += earlier.count
            if event.tries:  # a retry must not replace a newer message
                event.message = earlier.message
        elif len(waiting) >= _MOST_WAITING[severity]:
            self._results.labels("dropped").inc()
            return
        waiting[series] = event
        self._idle.clear()
        self._work.set()
        if severity == "Warning":
            self._urgent.set()

    async def _handle_failure(self, severity: str, event: _Waiting, error: KubeError) -> None:
        event.tries += 1
        if error.transient and event.tries < _TRIES:
            self._record(severity, event)
            await asyncio.sleep(max(error.retry_after, _PAUSE_AFTER_FAILURE))
            return
        self._results.labels("refused").inc()
        log.info(
            "Event not written",
            object=f"{event.subject.resource.kind} {event.subject.key}",
            reason=event.reason,
            message=event.message,
            error=str(error),
        )

    async def _write(self, severity: str, event: _Waiting) -> None:
        series = event.subject.uid, event.reason
        now = timestamp(datetime.now(UTC))
        latest = {"message": event.message[:_LONGEST_MESSAGE], "lastTimestamp": now}
        key, count = self._written.get(series, (None, 0))
        count += event.count
        if key is not None:
            try:
                await self._client.merge_patch(EVENTS, key, {**latest, "count": count})
            except NotFound:  # Events expire
                key = None
        if key is None:
            key = _event_key(event.subject)
            kind = "Warning" if severity == "Warning" else "Normal"
            first = {"type": kind, "count": count, "firstTimestamp": now}
            await self._client.create(EVENTS, {**self._body(key, event), **first, **latest})
        self._written[series] = key, count

    def _body(self, key: Key, event: _Waiting) -> Json:
        resource, about, uid = event.subject
        return {
            "metadata": {"namespace": key.namespace, "name": key.name},
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": uid,
            },
            "reason": event.reason,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "reportingInstance": self._host,
        }


def _event_key(subject: ObjectReference) -> Key:
    stem = subject.key.name[:200].rstrip(".-")
    return Key(subject.key.namespace or "default", f"{stem}.{time.time_ns():x}")
