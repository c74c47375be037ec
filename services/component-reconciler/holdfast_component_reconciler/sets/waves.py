"""Which member gets which revision next, as a pure function of what the cluster has.

It keeps no state of its own. The records are in the set's status, and a soak is counted from the
members' conditions, so a restart can neither skip a wave nor shorten a soak.
"""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from holdfast_component_reconciler.api.membership import Membership
from holdfast_component_reconciler.api.sets import Record, Wave
from holdfast_component_reconciler.sets.expansion import Member


class Seat(NamedTuple):
    """A member that the latest revision has, with its wave's index and its live Component."""

    name: str
    wave: int
    wanted: Member
    live: Membership | None

    def has(self, member: Member) -> bool:
        live = self.live
        return bool(live and (live.digest, live.spec_digest) == (member.digest, member.spec_digest))

    @property
    def updated(self) -> bool:
        return self.has(self.wanted)

    @property
    def ready(self) -> bool:
        """Whether it is Ready at the latest revision. Being Ready at another proves nothing."""
        return self.updated and self.live is not None and self.live.ready_since is not None

    @property
    def failing(self) -> bool:
        return self.updated and self.live is not None and self.live.failing


class Write(NamedTuple):
    """Give a member the manifest that a revision has for it, or only its labels if it has that."""

    seat: Seat
    record: Record
    member: Member


class Stage(enum.Enum):
    """Where a rollout stands."""

    DONE = enum.auto()
    NO_MEMBERS = enum.auto()
    EMPTY_WAVE = enum.auto()
    ROLLING = enum.auto()
    SOAKING = enum.auto()
    #: The wave has soaked, and its members are looked at once more.
    CHECKING = enum.auto()
    HALTED = enum.auto()
    ROLLED_BACK = enum.auto()


@dataclass(frozen=True)
class Step:
    """What to do now. The records have to be stored before anything is written."""

    records: tuple[Record, ...]
    stage: Stage
    #: The index of the wave that the stage is about.
    wave: int = 0
    #: The members that it waits for, or that have failed.
    awaited: Sequence[Seat] = ()
    #: When a soak ends.
    until: float = math.inf
    writes: Sequence[Write] = ()
    #: The members that keep a revision which was rolled back, since they have no earlier one.
    stranded: Sequence[Seat] = ()


@dataclass(frozen=True)
class Rollout:
    """All that the next step depends on. Times are seconds since the epoch."""

    waves: Sequence[Wave]
    seats: Sequence[Seat]
    #: The latest revision comes first.
    records: tuple[Record, ...]
    #: Gives a member as an earlier revision has it, or None if that cannot make it.
    as_of: Callable[[Record, Seat], Member | None]
    rolls_back: bool
    now: float
    _groups: list[list[Seat]] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        self._groups.extend([] for _ in self.waves)
        for seat in self.seats:
            self._groups[seat.wave].append(seat)

    def next_step(self) -> Step:
        latest, *earlier = self.records
        can_go_back = self.rolls_back and any(r.passed and not r.failure for r in earlier)
        if can_go_back and not latest.complete and not latest.failure:
            latest = replace(latest, failure=self._failure(latest))
        step = self._rolled_back(latest) if latest.failure else self._advanced(latest)
        (latest,) = step.records
        records = (latest, *self._still_needed(latest, earlier))
        writes, stranded = self._writes(step, records)
        return Step(records, step.stage, step.wave, step.awaited, step.until, writes, stranded)

    def _failure(self, latest: Record) -> str:
        """Name a member that the revision has broken. One that it left as it was does not count."""
        for seat in self.seats:
            if seat.failing and seat.live and seat.live.broken and seat.wave <= latest.passed:
                before = self._last_good(seat, self.records[1:])
                if not before or before.member.digest != seat.wanted.digest:
                    return f"{seat.name} {seat.live.why}"
        return ""

    def _rolled_back(self, latest: Record) -> Step:
        given = [s for s in self.seats if s.wave <= latest.passed and s.live]
        unready = [s for s in given if s.live and s.live.ready_since is None]
        return Step((latest,), Stage.ROLLED_BACK, latest.passed, unready)

    def _advanced(self, latest: Record) -> Step:
        """Pass each wave that has proved the revision, up to the first that has not."""
        if not self.seats:
            return Step((latest,), Stage.NO_MEMBERS)
        last = max(seat.wave for seat in self.seats)
        for at, group in enumerate(self._groups[: last + 1]):
            reached = (seat for seat in self.seats if seat.wave <= max(at, latest.passed))
            if failing := [seat for seat in reached if seat.failing]:
                return Step((latest,), Stage.HALTED, failing[0].wave, failing)
            if unready := [seat for seat in group if not seat.ready]:
                return Step((latest,), Stage.ROLLING, at, unready)
            if at < latest.passed:
                continue
            if not group:
                return Step((latest,), Stage.EMPTY_WAVE, at)
            if unproved := self._unproved(latest, at, is_last=at == last):
                return unproved
            latest = replace(latest, passed=at + 1)
        return Step((replace(latest, complete=True),), Stage.DONE)

    def _unproved(self, latest: Record, at: int, *, is_last: bool) -> Step | None:
        """Return the step to take if a wave whose members are all Ready may not pass yet."""
        soak, group = self.waves[at].soak_seconds, self._groups[at]
        end = max(seat.live.ready_since or 0 for seat in group if seat.live) + soak
        if soak and self.now < end + 1:  # a condition's time is rounded down to the second
            return Step((latest,), Stage.SOAKING, at, until=end + 1)
        # A status may be minutes old, and its cluster unreachable since.
        since = max(end, datetime.fromisoformat(latest.started_at).timestamp())
        since = math.floor(min(since, self.now))
        stale = [seat for seat in group if seat.live and seat.live.checked_at < since]
        return (
            Step((latest,), Stage.CHECKING, at, stale) if stale and (soak or not is_last) else None
        )

    def _still_needed(self, latest: Record, earlier: Sequence[Record]) -> list[Record]:
        """Keep each wave's last good revision, and those that members have yet to be taken off."""
        covered, kept = len(self.waves) + 1 if latest.complete else 0, []
        in_use = {seat.live.revision for seat in self.seats if seat.live}
        for record in earlier:
            reach = record.passed + record.complete
            if record.revision in in_use if record.failure else reach > covered:
                kept.append(record)
                covered = covered if record.failure else reach
        return kept

    def _last_good(self, seat: Seat, records: Sequence[Record]) -> Write | None:
        """Find the newest revision that has passed the member's wave, and was not rolled back.

        One that had reached every member also counts for a new wave right after its last.
        """
        good = (r for r in records if r.passed + r.complete > seat.wave and not r.failure)
        record = next(good, None)
        member = record and self.as_of(record, seat)
        return Write(seat, record, member) if record and member else None

    def _writes(self, step: Step, records: tuple[Record, ...]) -> tuple[list[Write], list[Seat]]:
        latest, writes, stranded = records[0], list[Write](), list[Seat]()
        failed = {record.revision for record in records if record.failure}
        for at, group in enumerate(self._groups):
            is_open = step.stage is Stage.ROLLING and at == step.wave
            offered = not latest.failure and (at < latest.passed or is_open)
            due, under_way = list[Write](), 0
            for seat in group:
                live = seat.live
                if live and live.terminating:
                    continue
                is_mislabelled = live and (live.revision, live.wave) != (latest.revision, at + 1)
                if offered and not seat.updated:
                    due.append(Write(seat, latest, seat.wanted))
                elif seat.updated and not latest.failure and (offered or at <= latest.passed):
                    under_way += not seat.ready
                    writes += [Write(seat, latest, seat.wanted)] * bool(is_mislabelled)
                elif not live:
                    due += filter(None, [self._last_good(seat, records[1:])])
                elif live.revision in failed or (latest.failure and seat.updated):
                    back = self._last_good(seat, records[1:])
                    if not back:
                        stranded.append(seat)
                    elif not seat.has(back.member) or live.revision in failed:
                        writes.append(back)
                elif not offered:
                    under_way += live.ready_since is None and not live.failing
            # A fix is needed most where the revision before it has failed.
            due.sort(key=lambda write: bool(write.seat.live and write.seat.live.ready_since))
            # One that waits for another of this wave would take that one's place for ever.
            names, limit = {write.seat.name for write in due}, self.waves[at].max_parallel
            due.sort(key=lambda write: not names.isdisjoint(write.member.needs))
            writes += due[: max(limit - under_way, 0)] if limit else due
        return writes, stranded
