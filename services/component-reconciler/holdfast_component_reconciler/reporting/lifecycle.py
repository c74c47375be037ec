"""A Component's state, countdown and pin, as pure functions of status, outcome and time."""

import enum
from dataclasses import dataclass
from datetime import datetime, timedelta

from holdfast_common.kube.conditions import condition, find_condition, timestamp
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.spec import Timing

STATES = ("Ready", "Pending", "Processing", "DeletionPending", "Deleting", "Error")
TIMEOUT = "Timeout"
_STAMPS = ("lastObservedAt", "lastAppliedAt")


class Ending(enum.Enum):
    """How a pass ended: its state and reason, then those while the Component is being deleted."""

    READY = ("Ready", "Ready"), None
    SUSPENDED = ("Pending", "Suspended"), None
    UNFINISHED = ("Processing", "Processing"), ("Deleting", "DeletionProcessing")
    BLOCKED = None, ("Deleting", "DeletionBlocked")
    RETRIABLE = ("Pending", "Retrying"), ("DeletionPending", "DeletionRetrying")
    FAILED = ("Error", "Error"), ("Error", "Error")


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    message: str
    #: In place of the ending's usual reason.
    reason: str = ""


def ready_condition(status: Json) -> Json:
    return find_condition(status, "Ready") or {}


def stored_artifact(status: Json) -> Artifact | None:
    stored = (status.get("sourceRef") or {}).get("artifact")
    return Artifact(*(stored.get(name, "") for name in Artifact._fields)) if stored else None


def observe(status: Json, generation: int) -> Json:
    """The first step of each pass. An edit restarts the countdown even if nothing else works."""
    if status.get("observedGeneration") == generation:
        return status
    status = _without(status, "processingSince")
    if is_upstreams(status.get("processingDigest", "")):
        status = _without(status, "processingDigest")  # or it would pass for unchanged later
    return {**status, "observedGeneration": generation}


def pin(status: Json, *, sticky: bool) -> Artifact | None:
    """The artifact to stay on, if nothing else has changed. It holds until Timeout is reported."""
    counting = "processingSince" in status and ready_condition(status).get("reason") != TIMEOUT
    return stored_artifact(status) if sticky and counting else None


def is_current(status: Json, digest: str, artifact: Artifact) -> bool:
    """Whether the inputs with this digest are those that the status is about."""
    stored = status.get("processingDigest", "")
    if is_upstreams(stored):
        return stored == status.get("lastProcessingDigest") and artifact.same_as(
            stored_artifact(status)
        )
    return bool(stored == digest)


def take_up(status: Json, digest: str, artifact: Artifact, now: datetime) -> Json:
    """Make the status about these inputs."""
    taken = {
        **status,
        "processingDigest": digest,
        "sourceRef": {"artifact": artifact._asdict(), "digest": artifact.identity},
    }
    if is_current(status, digest, artifact):
        # Upstream's digest of the same inputs is restamped, and counts as no new revision.
        restamp = is_upstreams(status["processingDigest"])
        return {**taken, "lastProcessingDigest": digest} if restamp else taken
    taken = _without(taken, "processingSince")
    if "state" not in status:
        return _in_state(taken, "Pending", "FirstSeen", "first seen", now)
    return _in_state(taken, "Processing", "Restarting", f"starting on {artifact.revision}", now)


def attempt(status: Json, artifact: Artifact) -> Json:
    """The inputs have passed their checks: count a revision if they are new."""
    attempted = {"lastAttemptedDigest": artifact.digest, "lastAttemptedRevision": artifact.revision}
    digest = status["processingDigest"]
    revision = status.get("revision", 0) + (digest != status.get("lastProcessingDigest"))
    return {**status, **attempted, "lastProcessingDigest": digest, "revision": revision}


def begin_deletion(status: Json) -> Json:
    return _without(status, "processingSince", "processingDigest")


def deadline(status: Json, timing: Timing) -> datetime | None:
    if since := status.get("processingSince"):
        return datetime.fromisoformat(since) + timedelta(seconds=timing.timeout)
    return None


def conclude(
    status: Json, outcome: Outcome, timing: Timing, now: datetime, *, deleting: bool = False
) -> Json:
    state, reason = outcome.ending.value[deleting] or ("", "")
    reason, message = outcome.reason or reason, outcome.message
    if outcome.ending is Ending.READY:
        status = {
            **_without(status, "processingSince"),
            "appliedGeneration": status["observedGeneration"],
            "lastAppliedAt": timestamp(now),
            "lastAppliedDigest": status["lastAttemptedDigest"],
            "lastAppliedRevision": status["lastAttemptedRevision"],
        }
    elif outcome.ending is not Ending.SUSPENDED and not deleting:
        if outcome.ending is Ending.UNFINISHED and "processingSince" not in status:
            status = {**status, "processingSince": _exact(now)}
        elif (due := deadline(status, timing)) and now >= due:
            state = "Pending" if outcome.ending is Ending.RETRIABLE else "Error"
            reason = TIMEOUT
    return _in_state(status, state, reason, message, now)


def seconds_left(status: Json, timing: Timing, now: datetime) -> float | None:
    """Until Timeout has to be reported; None if no countdown runs, or it has been."""
    due = deadline(status, timing)
    if due is None or ready_condition(status).get("reason") in (TIMEOUT, "Suspended"):
        return None
    return max((due - now).total_seconds(), 0.0)


def worth_writing(stored: Json, status: Json, timing: Timing, now: datetime) -> bool:
    """Timestamps alone are renewed only by a scheduled pass."""
    if _without(stored, *_STAMPS) != _without(status, *_STAMPS) or "lastObservedAt" not in stored:
        return True
    reason = ready_condition(status).get("reason")
    pending = status.get("state") in ("Pending", "DeletionPending")
    age = (now - datetime.fromisoformat(stored["lastObservedAt"])).total_seconds()
    return reason != "Suspended" and age >= (timing.retry if pending else timing.requeue)


def _in_state(status: Json, state: str, reason: str, message: str, now: datetime) -> Json:
    verdict = {"Ready": "True", "Error": "False"}.get(state, "Unknown")
    return {
        **status,
        "state": state,
        "conditions": [condition(status, "Ready", verdict, reason, message, now)],
        "lastObservedAt": timestamp(now),
    }


def _exact(moment: datetime) -> str:
    """Whole seconds would let the timeout come up to a second early."""
    fraction = f".{moment.microsecond // 1000:03}" if moment.microsecond else ""
    return timestamp(moment).replace("Z", f"{fraction}Z")


def _without(status: Json, *names: str) -> Json:
    return {name: value for name, value in status.items() if name not in names}


def poll_delay(polls: int) -> float:
    """Upstream's pauses between looks at something unfinished that no watch reports."""
    if polls < 5:
        return 0.05 * 2.0**polls
    return 1.0 if polls < 20 else 2.0 if polls < 50 else 10.0
