"""One reconcile of one set: expand it, take the next step of its rollout, and report."""

import asyncio
import functools
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from holdfast_common import Conflict, KubeError
from holdfast_common.concurrency import gather_limited, in_thread
from holdfast_common.kube import stall
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import WriteRefused
from holdfast_common.kube.events import EventRecorder, ObjectReference
from holdfast_common.kube.objects import (
    Json,
    Resource,
    annotations_of,
    entry_of,
    managed_metadata,
)
from holdfast_common.runtime.results import RetryLater
from holdfast_component_reconciler.api.names import REQUESTED_AT
from holdfast_component_reconciler.api.sets import (
    ComponentSet,
    Record,
    SetStatus,
    read_set,
    read_set_status,
)
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.sets import records, report, store
from holdfast_component_reconciler.sets.expansion import Expansion, Member, places_in
from holdfast_component_reconciler.sets.generation import Generated, generate, list_secrets
from holdfast_component_reconciler.sets.members import Members
from holdfast_component_reconciler.sets.pins import Pins
from holdfast_component_reconciler.sets.waves import Rollout, Seat, Stage, Step
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.sources.sources import Sources
from holdfast_component_reconciler.status.events import tell_actions

#: After so many writes the members are judged again, so that a failure halts a large wave too.
_MOST_WRITES = 200
#: How often the generators run even without news, in case Secrets may not be watched.
_LONGEST_PAUSE = 300.0
#: No watch tells when a name is free again, or the API server takes a member.
_RETRY = 10.0


@dataclass
class Memory:
    """What saves a set's next reconcile work. Nothing is lost with it."""

    uid: str
    generated: Generated | None = None
    #: The generation that `generated` is of, and when it is out of date on the event loop's clock.
    generation: int = 0
    due: float = -math.inf
    #: An answer of a source from before this time is not used.
    not_before: float = -math.inf
    #: The expansions of the revisions in the status, by digest. None stands for a lost one.
    stored: dict[str, Expansion | None] = field(default_factory=dict)
    #: Whether the Secrets of revisions that have left the status are gone.
    swept: bool = False


@dataclass(frozen=True)
class SetReconciler:
    """Reconciles sets. An error of a set is written to its status, and changes no member."""

    client: Client
    resource: Resource
    members: Members
    sources: Sources
    read: Read
    events: EventRecorder

    async def reconcile(self, obj: Json, memory: Memory) -> float:
        """Return the seconds until the set is due again. Raises if it has to be retried."""
        before = read_set_status(obj)
        status = replace(before, observed_generation=obj["metadata"]["generation"])
        status = records.with_actions(status, obj, _now())
        if obj["spec"].get("suspend"):
            why = "spec.suspend is set, so its members stay as they are"
            await self._write(obj, report.in_state(status, "Pending", "Suspended", why, _now()))
            return math.inf
        request = annotations_of(obj).get(REQUESTED_AT, "")
        if request not in ("", status.last_handled_reconcile_at):
            status = records.retried(replace(status, last_handled_reconcile_at=request), _now())
        try:
            component_set = read_set(obj)
            status, step = await self._next_step(component_set, status, memory)
            if status.history != before.history:  # a wave's pass is stored before the next begins
                obj = await self._write(obj, status)
            await self._carry_out(component_set, step, memory)
        except (Conflict, WriteRefused):
            raise
        except (ComponentError, Retriable, KubeError, OSError) as error:
            waits = isinstance(error, Retriable)
            state, reason = ("Pending", "Retrying") if waits else ("Error", "Error")
            # A list that is not known to be current must not be confirmed.
            status = replace(status, removals=())
            await self._write(obj, report.in_state(status, state, reason, str(error), _now()))
            if memory.due > (now := asyncio.get_running_loop().time()) and not memory.generated:
                return memory.due - now
            raise RetryLater(str(error), _RETRY) from None
        await self._write(obj, status)
        if len(step.writes) > _MOST_WRITES:
            return 0.0
        return min(memory.due - asyncio.get_running_loop().time(), step.until - _now().timestamp())

    async def _next_step(
        self, component_set: ComponentSet, status: SetStatus, memory: Memory
    ) -> tuple[SetStatus, Step]:
        key, waves = component_set.key, component_set.waves
        await self._load(component_set, status, memory)
        generated = await self._generated(component_set, status, memory)
        expansion = generated.expansion
        places = places_in(waves, expansion)
        self.members.require_free(expansion)
        status = await self._taken_up(component_set, status, expansion, places, memory)
        live = self.members.of(key)
        status = records.with_waves(
            status, waves, {places[name] for name in live if name in places}
        )

        @functools.cache
        def first_wave_with_newcomer(digest: str) -> int:
            earlier = memory.stored.get(digest)
            known = earlier.members if earlier else {}
            return min((at for name, at in places.items() if name not in known), default=0)

        def as_of(record: Record, seat: Seat) -> Member | None:
            if not (earlier := memory.stored.get(record.digest)):
                return None
            # A newcomer of an earlier wave may be the same new app, and has proved nothing yet.
            is_behind = seat.wave > first_wave_with_newcomer(record.digest)
            if is_behind and seat.name not in earlier.members:
                return None
            return earlier.as_member(seat.name, expansion)

        seats = [
            Seat(name, places[name], m, live.get(name)) for name, m in expansion.members.items()
        ]
        rolls_back = component_set.spec.failure_policy == "RollBack"
        rollout = Rollout(waves, seats, status.history, as_of, rolls_back, _now().timestamp())
        step = rollout.next_step()
        removals = sorted(
            name for name, member in live.items() if name not in places and not member.terminating
        )
        repositories = {source.repository for source in generated.sources.values()} - {""}
        status = replace(status, repositories=tuple(sorted(repositories)))
        return report.reported(status, rollout, step, removals, generated.notes), step

    async def _taken_up(
        self,
        component_set: ComponentSet,
        status: SetStatus,
        expansion: Expansion,
        places: dict[str, int],
        memory: Memory,
    ) -> SetStatus:
        """Check and store an expansion that is new, and make it the latest revision."""
        latest = memory.stored.get(status.history[0].digest) if status.history else None
        if expansion is latest:
            return status
        if not latest or latest.content != expansion.content:
            await self.members.require_accepted(expansion)
            await store.save(self.client, component_set.raw, expansion.content)
        memory.stored[expansion.content.digest], memory.swept = expansion, False
        added = {at for name, at in places.items() if not latest or name not in latest.members}
        # Newcomers in several waves have to go through those in order, as any revision does.
        needs_no_order = len(added) < 2 or (status.history and status.history[0].failure)
        live = self.members.of(component_set.key).values()
        return records.taken_up(
            status,
            expansion.content,
            _now(),
            amends=bool(latest and needs_no_order and expansion.only_adds_or_removes(latest)),
            highest=max((member.revision for member in live), default=0),
        )

    async def _load(self, component_set: ComponentSet, status: SetStatus, memory: Memory) -> None:
        for digest in {record.digest for record in status.history} - memory.stored.keys():
            content = await store.load(self.client, key := component_set.key, digest)
            memory.stored[digest] = await in_thread(Expansion.of, key, content) if content else None

    async def _generated(
        self, component_set: ComponentSet, status: SetStatus, memory: Memory
    ) -> Generated:
        """Run the generators and ask the sources, unless their last answers still hold."""
        now, generation = asyncio.get_running_loop().time(), status.observed_generation
        if memory.generated and memory.generation == generation and now < memory.due:
            return memory.generated
        latest = status.history[0] if status.history else None
        running = memory.stored.get(latest.digest) if latest and latest.complete else None
        floor = running.content.pins if running else {}
        pins = Pins(self.sources, self.read, memory.not_before, floor)
        secrets = functools.partial(list_secrets, self.client)
        # This comes first, so that news during the work below makes it out of date again.
        memory.generation, memory.due = generation, now + _LONGEST_PAUSE
        last, memory.generated = memory.generated, None
        try:
            async with stall.interruptible():
                generated = await generate(component_set, pins, secrets, last)
        except (KubeError, OSError):
            memory.due = -math.inf
            raise
        finally:
            memory.due = min(memory.due, pins.due)
        generated.notes.extend(pins.notes)
        memory.generated = generated
        return generated

    async def _carry_out(self, component_set: ComponentSet, step: Step, memory: Memory) -> None:
        key, kept = component_set.key, {record.digest for record in step.records}
        expansions = {digest: found for digest in kept if (found := memory.stored.get(digest))}
        await gather_limited(
            step.writes[:_MOST_WRITES],
            lambda write: self.members.write(write, expansions[write.record.digest]),
        )
        await self.members.freeze(key)
        if step.stage is Stage.CHECKING:
            await self.members.check(key.namespace, step.awaited)
        if not memory.swept or memory.stored.keys() - kept:
            await store.sweep(self.client, key, kept)
            memory.stored, memory.swept = {digest: memory.stored[digest] for digest in kept}, True

    async def _write(self, obj: Json, status: SetStatus) -> Json:
        """Write the status if it differs, unless the set has changed since it was read."""
        if status == (before := read_set_status(obj)):
            return obj
        entry = entry_of(obj, None)
        written = await self.client.replace_status(
            self.resource, entry, msgspec.to_builtins(status), managed_metadata(obj)
        )
        subject = ObjectReference(self.resource, entry.key, entry.uid)
        tell_actions(self.events, subject, before.actions, status.actions)
        old, new = before.condition, status.condition
        if (old.reason, before.revision, before.wave) != (
            new.reason,
            status.revision,
            status.wave,
        ) or (status.state in ("Error", "Ready") and old.message != new.message):
            record = self.events.warning if status.state == "Error" else self.events.normal
            record(subject, new.reason, new.message)
        return written


def _now() -> datetime:
    return datetime.now(UTC)
