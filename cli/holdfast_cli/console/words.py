"""States, times and revisions in the words that the pages use."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from holdfast_cli.terminal import age
from holdfast_common.kube.objects import Json


class Look(NamedTuple):
    """How a state is shown. Each tone has an icon of its own, so colour is never the only sign."""

    tone: str
    label: str


NEEDS = {
    "failed": Look("bad", "Failed"),
    "approval": Look("ask", "Awaiting approval"),
    "held": Look("hold", "Held"),
    "retained": Look("keep", "Retained"),
}
#: What a page may say after an action. The URL has only the key, so it cannot put words there.
DONE = {
    "reconcile": "A reconcile is requested.",
    "suspend": "It is suspended.",
    "resume": "It is resumed.",
    "approve": "The revision is approved.",
    "rollback": "The rollback is requested.",
    "release": "The hold is released.",
    "prune": "The members are being deleted.",
}
#: For each verb of a change: its tone and words.
CHANGES = {
    "prune": Look("bad", "Delete"),
    "recreate": Look("bad", "Delete and create"),
    "retain": Look("keep", "Keep as data"),
    "orphan": Look("keep", "Leave in place"),
    "change": Look("busy", "Change"),
    "create": Look("good", "Create"),
}
_BY_REASON = {
    "Suspended": Look("hold", "Suspended"),
    "AwaitingApproval": Look("ask", "Awaiting approval"),
    "AwaitingMember": Look("ask", "Awaiting a member"),
    "PruneHeld": Look("ask", "Prune held"),
    "Timeout": Look("bad", "Timed out"),
    "Halted": Look("bad", "Halted"),
    "EmptyWave": Look("bad", "Empty wave"),
    "NoMembers": Look("idle", "No members"),
    "Soaking": Look("busy", "Soaking"),
    "DeletionBlocked": Look("hold", "Deletion blocked"),
}
_BY_STATE = {
    "Ready": Look("good", "Ready"),
    "Error": Look("bad", "Failed"),
    "Processing": Look("busy", "Rolling out"),
    "Pending": Look("idle", "Waiting"),
    "Deleting": Look("busy", "Deleting"),
    "DeletionPending": Look("idle", "Deletion waits"),
}
_HEALTH = {
    **dict.fromkeys(("Current", "Ready"), Look("good", "Healthy")),
    "Completed": Look("good", "Completed"),
    "InProgress": Look("busy", "Not ready"),
    "Failed": Look("bad", "Failed"),
    "NotFound": Look("bad", "Missing"),
    "Retained": Look("keep", "Retained"),
    "Paused": Look("hold", "Paused"),
    "ScheduledForApplication": Look("idle", "Not applied yet"),
    "ScheduledForDeletion": Look("idle", "To be deleted"),
}
_RESULTS = {
    "Ready": Look("good", "Ready"),
    "Failed": Look("bad", "Failed"),
    "": Look("busy", "Rolling out"),
}


def state(status: Json) -> Look:
    if status["reason"] == "RolledBack":
        return Look("hold", "Held") if status["state"] == "Ready" else Look("bad", "Rolled back")
    found = _BY_REASON.get(status["reason"]) or _BY_STATE.get(status["state"])
    return found or Look("idle", "Not seen yet")


def health(word: str) -> Look:
    return _HEALTH.get(word, Look("idle", word))


def result(word: str) -> Look:
    return _RESULTS.get(word, Look("idle", word))


def ago(stamp: str) -> str:
    return f"{since} ago" if (since := age(stamp, datetime.now(UTC))) else ""


def left(stamp: str) -> str:
    """Say how long it is until a time, or return "" if that has passed."""
    now, then = datetime.now(UTC), datetime.fromisoformat(stamp)
    return age(now.isoformat(), then) if then > now else ""


def short(text: str) -> str:
    """Cut each hash in a text to the length that people know it by."""
    return re.sub(r"sha(?:1|256):([0-9a-f]{8})[0-9a-f]{32,}", r"\1", text)


def sentence(text: str) -> str:
    """Begin a message with a capital, unless it begins with a name or a revision."""
    first = text.partition(" ")[0]
    return short(text[:1].upper() + text[1:] if first.isalpha() else text)


def cause(status: Json) -> str:
    """Word a status's message for someone who has buttons, and so needs no field or annotation."""
    if status["reason"] == "Suspended":
        return "It is suspended, and deploys nothing until it is resumed"
    message = re.sub(
        r"; the annotation holdfast\.dev/approve=\d+ applies it", "", status["message"]
    )
    return sentence(message.replace("as holdfast.dev/rollback-to asks", "by hand"))


def step(text: str) -> tuple[str, str]:
    """Split advice into its words and the command that it ends with."""
    before, found, command = text.rpartition(": holdfast ")
    return (sentence(before), f"holdfast {command}") if found else (sentence(text), "")


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
