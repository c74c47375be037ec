"""What a set's status says about a step of its rollout, as pure functions."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from holdfast_common.kube.conditions import condition, timestamp
from holdfast_component_reconciler.api.history import Failure
from holdfast_component_reconciler.api.sets import HALTED, SetStatus, WaveStatus
from holdfast_component_reconciler.api.status import ROLLED_BACK, Condition
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.sets.waves import Rollout, Seat, Stage, Step
from holdfast_component_reconciler.status.lifecycle import exact

_MOST_REMOVALS = 1000
_MOST_AWAITED = 10
_MOST_EXPLAINED = 3


def in_state(status: SetStatus, state: str, reason: str, message: str, now: datetime) -> SetStatus:
    verdict = {"Ready": "True", "Error": "False"}.get(state, "Unknown")
    before = {"conditions": msgspec.to_builtins(list(status.conditions))}
    ready = msgspec.convert(condition(before, "Ready", verdict, reason, message, now), Condition)
    others = (other for other in status.conditions if other.type != "Ready")
    # After the rollout a failure is the member's own, and its status records it.
    if state == "Error" and status.state != "Error" and reason != "Failed":
        failure = Failure(exact(now), message[:600], status.source_revision * (reason != "Error"))
        status = replace(status, last_failure=failure)
    return replace(status, state=state, conditions=(ready, *others))


def reported(
    status: SetStatus, rollout: Rollout, step: Step, removals: Sequence[str], notes: Sequence[str]
) -> SetStatus:
    counts = [[0, 0, 0] for _ in range(max((s.wave + 1 for s in rollout.seats), default=0))]
    for seat in rollout.seats:
        members, updated, ready = counts[seat.wave]
        counts[seat.wave] = [members + 1, updated + seat.updated, ready + seat.ready]
    # Those that have the revision say why the others wait.
    awaited = sorted(step.awaited, key=lambda seat: (not seat.failing, not seat.updated))
    is_over = step.stage in (Stage.DONE, Stage.NO_MEMBERS)
    status = replace(
        status,
        history=step.records,
        members=len(rollout.seats),
        updated=sum(updated for _, updated, _ in counts),
        ready=sum(ready for _, _, ready in counts),
        wave=0 if is_over else step.wave + 1,
        waves=tuple(WaveStatus(*count) for count in counts),
        waiting_for=tuple(seat.name for seat in awaited[:_MOST_AWAITED]),
        removals=tuple(removals[:_MOST_REMOVALS]),
    )
    state, reason, message = _verdict(status, step, awaited)
    if removals:
        notes = [f"it keeps {join_truncated(removals)}, which it no longer generates", *notes]
    message += f". Note: {'; '.join(notes)}" if notes else ""
    return in_state(status, state, reason, message, datetime.fromtimestamp(rollout.now, UTC))


def _verdict(status: SetStatus, step: Step, awaited: Sequence[Seat]) -> tuple[str, str, str]:
    latest, wave = step.records[0], f"wave {status.wave} of {len(status.waves)}"
    match step.stage:
        case Stage.DONE:
            return "Ready", "Ready", f"all {status.members} members are Ready at {latest}"
        case Stage.NO_MEMBERS:
            return "Pending", "NoMembers", "its generators give no member"
        case Stage.EMPTY_WAVE:
            why = "no member matches it, so it can prove nothing; mend or remove that wave"
            return "Pending", "EmptyWave", f"{latest} waits at {wave}: {why}"
        case Stage.SOAKING:
            until = timestamp(datetime.fromtimestamp(step.until, UTC))
            return "Processing", "Soaking", f"{latest} is Ready in {wave}, and soaks until {until}"
        case Stage.CHECKING:
            return "Processing", "Processing", f"{latest} is checked once more in {wave}"
        case Stage.HALTED if latest.complete:
            return "Error", "Failed", f"at {latest}, {_explained(awaited)}"
        case Stage.HALTED:
            return "Error", HALTED, f"{latest} is halted in {wave}: {_explained(awaited)}"
        case Stage.ROLLED_BACK:
            return "Error", ROLLED_BACK, _rollback(step, wave)
    started = [seat.live for seat in awaited if seat.updated and seat.live]
    message = f"{latest} is in {wave}: {_explained(awaited)}"
    if started and all(live.parked for live in started) and not step.writes:
        return "Pending", "AwaitingMember", message
    return "Processing", "Processing", message


def _rollback(step: Step, wave: str) -> str:
    latest, stranded = step.records[0], {seat.name for seat in step.stranded}
    parts = [f"{latest} has failed in {wave}, and is rolled back: {latest.failure.rstrip('.')}"]
    if unready := [seat for seat in step.awaited if seat.name not in stranded]:
        parts.append(f"Not back and Ready yet: {_explained(unready)}")
    if stranded:
        parts.append(f"No earlier revision is known for {join_truncated(sorted(stranded))}")
    return ". ".join(parts)


def _explained(seats: Sequence[Seat]) -> str:
    def why(seat: Seat) -> str:
        return seat.live.why if seat.live and seat.live.why else "has not been given it yet"

    told = [f"{seat.name} {why(seat)}" for seat in seats[:_MOST_EXPLAINED]]
    rest = len(seats) - len(told)
    return "; ".join(told) + (f"; and {rest} more" if rest else "")
