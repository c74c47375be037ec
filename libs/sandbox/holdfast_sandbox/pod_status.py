"""What a kubelet would report of a Pod, judged by its images and restart policy alone."""

import enum
import hashlib

from holdfast_common.kube.objects import Json

#: A container whose image has this tag runs for ever and never becomes ready.
NEVER_READY = "never-ready"
#: A container whose image has this tag exits with status 1 whenever it is started.
FAILING = "failing"

# This is past any usual backoffLimit, so that a Job which restarts its containers fails too.
_RESTARTS = 100


class Fate(enum.Enum):
    """The state that a container is reported in."""

    WAITING = enum.auto()
    READY = enum.auto()
    UNREADY = enum.auto()
    CRASHING = enum.auto()
    SUCCEEDED = enum.auto()
    FAILED = enum.auto()


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def status_of(pod: Json, now: str) -> Json:
    """Return a merge patch for the status of a Pod that has not ended."""
    spec = pod["spec"]
    policy = spec["restartPolicy"]
    inits: list[tuple[Json, Fate]] = []
    initialized = True
    for container in spec.get("initContainers", ()):
        sidecar = container.get("restartPolicy") == "Always"
        fate = _fate(container, policy, ends=not sidecar) if initialized else Fate.WAITING
        initialized = initialized and fate in (Fate.SUCCEEDED, Fate.READY)
        inits.append((container, fate))
    mains = [
        (main, _fate(main, policy, ends=policy != "Always") if initialized else Fate.WAITING)
        for main in spec["containers"]
    ]
    if "deletionTimestamp" in pod["metadata"]:
        inits, mains = _stopped(inits, Fate.FAILED), _stopped(mains, Fate.FAILED)
    fates = {fate for _, fate in mains}
    if fates == {Fate.SUCCEEDED}:
        phase, inits = "Succeeded", _stopped(inits, Fate.SUCCEEDED)
    elif fates <= {Fate.SUCCEEDED, Fate.FAILED} or any(f is Fate.FAILED for _, f in inits):
        phase, inits = "Failed", _stopped(inits, Fate.SUCCEEDED)
    else:
        phase = "Running" if initialized else "Pending"
    ready = fates == {Fate.READY}
    truths = {"Initialized": initialized, "ContainersReady": ready, "Ready": ready}
    address = _address(pod["metadata"]["uid"])
    started = pod["status"].get("startTime", now)
    return {
        "phase": phase,
        "conditions": _conditions(pod, {"PodScheduled": True, **truths}, now),
        "startTime": started,
        "hostIP": "127.0.0.1",
        "hostIPs": [{"ip": "127.0.0.1"}],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "containerStatuses": [_container(*main, started) for main in mains],
        "initContainerStatuses": [_container(*init, started) for init in inits] or None,
    }


def _fate(container: Json, policy: str, *, ends: bool) -> Fate:
    tag = container["image"].partition("@")[0].rpartition("/")[2].partition(":")[2]
    if tag == NEVER_READY:
        return Fate.UNREADY
    if tag == FAILING:
        return Fate.FAILED if ends and policy == "Never" else Fate.CRASHING
    return Fate.SUCCEEDED if ends else Fate.READY


def _stopped(containers: list[tuple[Json, Fate]], how: Fate) -> list[tuple[Json, Fate]]:
    running = Fate.READY, Fate.UNREADY, Fate.CRASHING
    return [(container, how if fate in running else fate) for container, fate in containers]


def _address(uid: str) -> str:
    """Derive a Pod's address, on loopback so that whatever dials it stays on this machine."""
    a, b, c = hashlib.sha256(uid.encode()).digest()[:3]
    return f"127.{a | 128}.{b}.{c % 254 + 1}"


def _conditions(pod: Json, truths: dict[str, bool], now: str) -> list[Json]:
    """Set the Pod's conditions. Others' stay, and so does the time of an unchanged one."""
    conditions = {condition["type"]: condition for condition in pod["status"].get("conditions", ())}
    for name, truth in truths.items():
        if conditions.get(name, {}).get("status") != str(truth):
            conditions[name] = {"type": name, "status": str(truth), "lastTransitionTime": now}
    return list(conditions.values())


def _container(container: Json, fate: Fate, started: str) -> Json:
    def exited(code: int, reason: str) -> Json:
        times = {"startedAt": started, "finishedAt": started}
        return {"terminated": {"exitCode": code, "reason": reason, **times}}

    states: dict[Fate, Json] = {
        Fate.WAITING: {"waiting": {"reason": "PodInitializing"}},
        Fate.CRASHING: {"waiting": {"reason": "CrashLoopBackOff"}},
        Fate.SUCCEEDED: exited(0, "Completed"),
        Fate.FAILED: exited(1, "Error"),
    }
    crashing = fate is Fate.CRASHING
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": fate is Fate.READY,
        "started": fate in (Fate.READY, Fate.UNREADY),
        "restartCount": _RESTARTS if crashing else 0,
        "state": states.get(fate, {"running": {"startedAt": started}}),
        "lastState": states[Fate.FAILED] if crashing else {},
    }
