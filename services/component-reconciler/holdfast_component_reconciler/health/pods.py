"""What keeps a Pod from running, in words that stay the same while the kubelet tries again."""

import enum
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json

#: After running for this long, a container has left its crash loop, for the kubelet too.
_RECOVERY = timedelta(minutes=10)
_PULLING = ("ErrImagePull", "ImagePullBackOff")
_STARTING = ("", "ContainerCreating", "PodInitializing")
#: The messages of other reasons have IDs that differ from one try to the next.
_TOLD_IN_FULL = ("CreateContainerConfigError", "InvalidImageName", "ErrImageNeverPull")
_NODE_COUNTS = re.compile(r"^\d+/\d+ nodes are available: \d+ |(?<=, )\d+ ")
_ABSENT = re.compile(
    r'(?:secret|configmap) "[^"]{1,253}" not found|references non-existent \w+ key: \S+'
)
_LONGEST = 4000


class Rank(enum.IntEnum):
    """The kinds of trouble. Of several, the one that comes first here is reported."""

    CONFIGURATION = enum.auto()
    IMAGE = enum.auto()
    CRASH = enum.auto()
    EXIT = enum.auto()
    NODE = enum.auto()
    OTHER = enum.auto()


class Trouble(NamedTuple):
    """One reason why a Pod does not run."""

    rank: Rank
    #: It quotes the cluster, so it has yet to be masked.
    text: str


def trouble_of(pod: Json, now: datetime | None = None) -> Trouble | None:
    """Return a Pod's main trouble, or None if it is ready or starting in the usual way."""
    status = pod.get("status") or {}
    return min(_troubles(status, now or datetime.now(UTC)), default=None)


def is_mounting(pod: Json) -> bool:
    """Tell whether a Pod may be waiting for a volume, which only an Event would show."""
    status = pod.get("status") or {}
    mounted = find_condition(status, "PodReadyToStartContainers") or {}
    return (
        status.get("phase") == "Pending"
        and mounted.get("status") != "True"
        and all("waiting" in (container.get("state") or {}) for _, container in _containers(status))
    )


def trouble_in(event: Json) -> Trouble | None:
    """Read from an Event a trouble that no Pod's or workload's status shows."""
    message = str(event.get("message") or "")[:_LONGEST]
    if event.get("reason") == "FailedMount" and (absent := _ABSENT.search(message)):
        return Trouble(Rank.CONFIGURATION, f"a volume cannot be mounted: {absent[0]}")
    if event.get("reason") == "FailedCreate" and " is forbidden: " in message:
        # Leave out the random name before the reason, and the quota's current use after it.
        why = message.partition(" is forbidden: ")[2].partition(", requested: ")[0]
        return Trouble(Rank.CONFIGURATION, f"a Pod cannot be created: {why}")
    return None


def _troubles(status: Json, now: datetime) -> Iterator[Trouble]:
    if status.get("phase") == "Succeeded":
        return
    for noun, container in _containers(status):
        ended = (container.get("state") or {}).get("terminated") or {}
        done = container.get("ready") or (noun != "container" and ended.get("exitCode") == 0)
        if not done and (found := _of_container(container, now)):
            yield Trouble(found.rank, f"{noun} {container.get('name')} {found.text}")
    scheduled = find_condition(status, "PodScheduled") or {}
    if scheduled.get("status") == "False":
        why = str(scheduled.get("message") or scheduled.get("reason"))[:_LONGEST]
        why = _NODE_COUNTS.sub("", why.partition(". ")[0]).rstrip(".")
        yield Trouble(Rank.NODE, f"a Pod has no node: {why}")
    if status.get("phase") == "Failed" and status.get("reason"):
        yield Trouble(Rank.OTHER, f"a Pod has failed: {status['reason']}")


def _containers(status: Json) -> Iterator[tuple[str, Json]]:
    yield from (
        ("init container", container) for container in status.get("initContainerStatuses") or ()
    )
    yield from (("container", container) for container in status.get("containerStatuses") or ())


def _of_container(container: Json, now: datetime) -> Trouble | None:
    state = container.get("state") or {}
    waiting = state.get("waiting") or {}
    reason = waiting.get("reason", "")
    if reason in _PULLING:
        return Trouble(Rank.IMAGE, f"is in ImagePullBackOff: cannot pull {container.get('image')}")
    if reason in _TOLD_IN_FULL:
        told = f": {waiting['message'][:_LONGEST]}" if waiting.get("message") else ""
        return Trouble(Rank.CONFIGURATION, f"is in {reason}{told}")
    ended = state.get("terminated") or (container.get("lastState") or {}).get("terminated")
    # A crash loop goes from waiting to running to terminated, and all three must read alike.
    if reason == "CrashLoopBackOff" or (ended and _keeps_ending(container, state, now)):
        after = f" after {_exit(ended)}" if ended else ""
        return Trouble(Rank.CRASH, f"is in CrashLoopBackOff{after}")
    if (last := state.get("terminated")) and last.get("exitCode"):
        return Trouble(Rank.EXIT, f"ended with {_exit(last)}")
    return None if reason in _STARTING else Trouble(Rank.OTHER, f"is in {reason}")


def _keeps_ending(container: Json, state: Json, now: datetime) -> bool:
    started = (state.get("running") or {}).get("startedAt")
    recovered = started and now - datetime.fromisoformat(started) > _RECOVERY
    return container.get("restartCount", 0) >= 2 and not recovered


def _exit(ended: Json) -> str:
    reason = ended.get("reason")
    named = f" ({reason})" if reason not in (None, "", "Error", "Completed") else ""
    return f"exit code {ended.get('exitCode')}{named}"
