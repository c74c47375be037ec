"""Leader election on a Lease, compatible with client-go's."""

import asyncio
import contextlib
import dataclasses
import math
import random
import socket
import time
import uuid
from datetime import UTC, datetime

import structlog

from holdfast_common.config.manager import RETRY_JITTER, LeaderElection
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import AlreadyExists, Conflict, KubeError, NotFound, WriteRefused
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import LEASES, Entry, Json, Key
from holdfast_common.kube.transport import Pool
from holdfast_common.runtime import lease
from holdfast_common.runtime.results import FatalError

log = structlog.get_logger()


class Elector:
    """Wins the Lease once. Losing it is fatal: no work may outlive leadership."""

    def __init__(self, client: Client, key: Key, timing: LeaderElection) -> None:
        self.key = key
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.elected = asyncio.Event()
        #: The UID of the Lease as we last held it.
        self.uid = ""
        self._failure: KubeError | None = None
        self._timing = timing
        self._client = dataclasses.replace(
            client,
            pool=Pool.LEASE,
            watch_pool=Pool.LEASE,
            attempts=1,
            timeout=max(timing.renew_deadline / 2, 1.0),
        )
        self._seen = lease.Sightings()
        self._held: Json | None = None
        self._deadline = -math.inf
        #: The Lease's labels and annotations. Helm would refuse one re-created without them.
        self._marks: Json = {}
        self._ever_claimed = False
        self._retry_after = 0.0

    @property
    def leading(self) -> bool:
        # Not the loop's clock, which may be cached from before the process was stopped.
        return time.monotonic() < self._deadline

    def problems(self) -> list[str]:
        """Say why this candidate can never win, such as missing rights or a missing namespace."""
        if self._failure is None or self._failure.transient:
            return []
        return [f"cannot use the Lease {self.key}: {self._failure}"]

    def require_leadership(self) -> None:
        if not self.leading:
            raise WriteRefused(f"this process does not hold the Lease {self.key}")

    async def run(self) -> None:
        await self._campaign()
        log.info("became the leader", lease=str(self.key), identity=self.identity)
        self.elected.set()
        try:
            await self._keep_renewing()
        finally:
            self._deadline = -math.inf

    async def release(self) -> None:
        """Hand the Lease over at once. Call it after `run` was cancelled and all work ended."""
        for _ in range(3 if self._ever_claimed else 0):
            try:
                current = await self._client.find(LEASES, self.key)
                if current and current["spec"].get("holderIdentity") == self.identity:
                    spec = lease.released(current["spec"], datetime.now(UTC))
                    await self._client.replace(LEASES, {**current, "spec": spec})
                    log.info("released the Lease", lease=str(self.key))
                return
            except Conflict:
                continue  # our cancelled renewal landed after all
            except KubeError as error:
                log.warning("cannot release the Lease; it will expire", error=str(error))
                return

    async def _campaign(self) -> None:
        vacated = asyncio.Event()

        def on_change(_: object, new: Entry[Json] | None) -> None:
            if new is not None:
                self._seen.see(new.fields, time.monotonic())
                if not self._seen.holder:
                    vacated.set()

        watch: Informer[Json] = Informer(
            self._client,
            LEASES,
            lambda obj: obj.get("spec") or {},
            Selection(self.key.namespace, fields=f"metadata.name={self.key.name}"),
        )
        watch.on_change.append(on_change)
        if await self._attempt():
            return
        log.info("standing by", lease=str(self.key), leader=self._seen.holder)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(watch.run())
            while True:
                await asyncio.sleep(self._retry_after)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._standby_pause()):
                        await vacated.wait()
                vacated.clear()
                if await self._attempt():
                    break
            watching.cancel()

    def _standby_pause(self) -> float:
        pause = self._timing.retry_period * random.uniform(1, RETRY_JITTER)
        until_free = self._seen.free_at(self.identity) - time.monotonic()
        return min(pause, until_free) if until_free > 0 else pause

    async def _keep_renewing(self) -> None:
        while True:
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    await asyncio.sleep(self._timing.retry_period)
                    while self.leading and not await self._attempt():
                        if self._seen.holder not in ("", self.identity):
                            raise FatalError(f"lost the Lease {self.key} to {self._seen.holder}")
                        await asyncio.sleep(self._retry_after or self._timing.retry_period / 4)
            except TimeoutError:
                self._deadline = -math.inf
            if not self.leading:
                cause = f": {self._failure}" if self._failure else ""
                raise FatalError(f"lost the Lease {self.key}: not renewed in time{cause}")

    async def _attempt(self) -> bool:
        """Take or renew the Lease if the rules allow it."""
        # Count from before the request, since no standby can see this renewal any earlier.
        started = time.monotonic()
        held, self._held = self._held, None
        self._retry_after = 0.0
        try:
            if held is not None:
                with contextlib.suppress(Conflict, NotFound):
                    self._held = await self._claim(held)
            if self._held is None:
                self._held = await self._read_and_claim()
            self._failure = None
        except (Conflict, AlreadyExists):
            self._failure = None
        except KubeError as error:
            log.warning("cannot reach the Lease", lease=str(self.key), error=str(error))
            self._failure, self._retry_after = error, error.retry_after
        if self._held is None:
            return False
        self.uid = self._held["metadata"]["uid"]
        self._seen.see(self._held["spec"], time.monotonic())
        self._deadline = started + self._timing.renew_deadline
        return self.leading

    async def _read_and_claim(self) -> Json | None:
        current = await self._client.find(LEASES, self.key)
        if current is not None:
            self._seen.see(current.get("spec") or {}, time.monotonic())
            self._marks = {k: current["metadata"].get(k) for k in ("labels", "annotations")}
        # Wait even if the Lease was deleted, since its holder does not know that yet.
        if time.monotonic() < self._seen.free_at(self.identity):
            return None
        if self.elected.is_set() and self._seen.holder not in ("", self.identity):
            return None
        return await self._claim(current)

    async def _claim(self, current: Json | None) -> Json:
        self._ever_claimed = True
        before = None if current is None else current.get("spec") or {}
        spec = lease.claimed(before, self.identity, self._timing.lease_duration, datetime.now(UTC))
        if current is None:
            return await self._client.create(
                LEASES, {"metadata": self.key._asdict() | self._marks, "spec": spec}
            )
        return await self._client.replace(LEASES, {**current, "spec": spec})
