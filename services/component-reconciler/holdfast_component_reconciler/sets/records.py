"""Counting a set's revisions in its status, as pure functions."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec.structs import replace

from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.history import Action
from holdfast_component_reconciler.api.sets import Record, SetStatus, Wave
from holdfast_component_reconciler.sets.expansion import Content
from holdfast_component_reconciler.status.actions import newly_given, recorded, suspension


def taken_up(
    status: SetStatus, content: Content, now: datetime, *, amends: bool, highest: int
) -> SetStatus:
    """Make the content the latest revision.

    If it `amends` that revision, by adding or removing members, it keeps its number, progress and
    failure. `highest` is the highest number on a member, in case the status was lost.
    """
    digest, history = content.digest, status.history
    if history and history[0].digest == digest:
        return status
    if history and amends:
        latest, history = replace(history[0], digest=digest), history[1:]
    else:
        latest = Record(max(status.revision, highest) + 1, digest, started_at=timestamp(now))
    latest = replace(latest, source_revision=content.source_revision)
    return replace(
        status,
        revision=latest.revision,
        source_revision=latest.source_revision,
        history=(latest, *history),
    )


def with_actions(status: SetStatus, obj: Json, now: datetime) -> SetStatus:
    """Record who has suspended or resumed the set, or deleted members, since its last status."""
    was, suspended = status.condition.reason == "Suspended", bool(obj["spec"].get("suspend"))
    annotations, seen = annotations_of(obj), status.acted_by_digest
    new = list(suspension(status.actions, timestamp(now), was=was, now=suspended))
    if "remove" in newly_given(annotations, seen):  # the command deletes them itself
        new.append(Action("remove", timestamp(now)))
    actions, seen = recorded(status.actions, new if status.state else [], annotations, seen)
    return replace(status, actions=actions, acted_by_digest=seen)


def retried(status: SetStatus, now: datetime) -> SetStatus:
    """Start a revision that was rolled back again, at the first wave."""
    if not status.history or not (latest := status.history[0]).failure:
        return status
    again = replace(latest, failure="", passed=0, started_at=timestamp(now))
    return replace(status, history=(again, *status.history[1:]))


def with_waves(status: SetStatus, waves: Sequence[Wave], filled: Collection[int]) -> SetStatus:
    """Count the passed waves anew if they match other members now.

    Only a revision that has reached every member is then known to have passed any, and only those
    up to the first wave that is not `filled` with members yet.
    """
    digest = digest_of([wave.match for wave in waves])[:16]
    if digest == status.waves_digest:
        return status
    reach = next(at for at in range(len(waves) + 1) if at not in filled)
    history = (replace(record, passed=reach if record.complete else 0) for record in status.history)
    return replace(status, waves_digest=digest, history=tuple(history))
