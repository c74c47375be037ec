"""Standing back while SAP component-operator is still running."""

import asyncio
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import structlog

from holdfast_common import Iteration, Key
from holdfast_common.kube.errors import Forbidden, WriteRefused
from holdfast_common.kube.objects import LEASES, Json
from holdfast_common.runtime.lease import Sightings, overdue
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.errors import held_by
from holdfast_component_reconciler.settings import UpstreamLease

log = structlog.get_logger()

#: A renewal this much older than its duration is over by anyone's clock.
_SKEW = 300.0


class Upstream:
    """Watches upstream's Lease, and refuses our writes while someone holds it."""

    def __init__(self, iteration: Iteration, settings: UpstreamLease) -> None:
        self.on_free: list[Callable[[], None]] = []
        self._seen: dict[Key, Sightings] = {}
        self._changed = asyncio.Event()
        self._warned = False
        self.leases = None
        if not settings.wait:
            return
        where = f",metadata.namespace={settings.namespace}" if settings.namespace else ""
        self.leases = iteration.watch(
            LEASES,
            lambda obj: dict(obj.get("spec") or {}),
            fields=f"metadata.name={OPERATOR}{where}",
            all_namespaces=True,
            best_effort=True,
        )
        self.leases.on_key.append(lambda _: self._changed.set())
        self.leases.on_sync.append(self._changed.set)
        self.leases.on_failure.append(lambda _: self._changed.set())
        iteration.background(self._follow)
        iteration.add_check(self._problems)

    def why_wait(self) -> str:
        leases, now = self.leases, time.monotonic()
        if leases is None:
            return ""
        if not leases.synced.is_set() and not isinstance(leases.failure, Forbidden):
            return (
                f"cannot tell yet whether SAP component-operator holds its Lease: {leases.failure}"
            )
        self._seen = {key: self._seen.get(key) or Sightings() for key in leases.cache.keys()}  # noqa: SIM118
        for entry in leases.cache:
            seen = self._seen[entry.key]
            seen.see(entry.fields, now)
            if now < seen.free_at("") and not _long_over(entry.fields):
                return held_by(seen.holder, entry.key)
        return ""

    def refuse_write(self) -> None:
        if why := self.why_wait():
            raise WriteRefused(why)

    def _problems(self) -> Iterator[str]:
        if self.leases and self.leases.tried.is_set() and (why := self.why_wait()):
            yield why

    async def _follow(self) -> None:
        last = ""
        while True:
            await (asyncio.sleep(0.25) if last else self._changed.wait())
            self._changed.clear()
            why = self.why_wait()
            if why and why != last:
                log.warning("waiting", reason=why)
            elif last and not why:
                log.info("SAP component-operator's Lease is free; taking over")
                for listener in self.on_free:
                    listener()
            if self.leases and isinstance(self.leases.failure, Forbidden) and not self._warned:
                self._warned = True
                log.warning("may not watch Leases, so a running SAP component-operator goes unseen")
            last = why


def _long_over(spec: Json) -> bool:
    return overdue(spec, datetime.now(UTC)) > _SKEW
