"""Wording notices, as pure functions. The result is plain text, which a chat has to keep so."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from holdfast_notifier.ledger import WORST_FIRST, Notice
from holdfast_notifier.subjects import Revision

_HAPPENED = {
    "Failed": "has failed",
    "RolledBack": "was rolled back",
    "AwaitingApproval": "awaits approval",
    "Retained": "retains something",
    "Drift": "had drift corrected",
    "Recovered": "has recovered",
    "Deployed": "was deployed",
}
_COUNTED = {
    "Failed": "failed",
    "RolledBack": "rolled back",
    "AwaitingApproval": "awaiting approval",
    "Retained": "retaining something",
    "Drift": "with drift corrected",
    "Recovered": "recovered",
    "Deployed": "deployed",
}
_MOST_LISTED = 10


class Message(NamedTuple):
    """What is sent at once: one notice, or a summary of a burst."""

    notices: Sequence[Notice]
    #: The number of notices of each event, with those that are only counted.
    counts: Mapping[str, int]
    title: str
    lines: Sequence[str]

    @property
    def is_summary(self) -> bool:
        return sum(self.counts.values()) > 1


def message_of(
    notices: Sequence[Notice], overflow: Mapping[str, int], cluster: str, namespace: str = ""
) -> Message:
    """Word a message. `namespace` is the only one that the Notifier hears, if it has one."""
    counts = Counter(notice.event for notice in notices) + Counter(overflow)
    if counts.total() == len(notices) == 1:
        return Message(notices, counts, _headline(notices[0]), _details(notices[0]))
    told = ", ".join(
        f"{counts[event]} {words}" for event, words in _COUNTED.items() if counts[event]
    )
    # One who has failed and recovered is listed by its last event, and the worst come first.
    last = {notice.subject: notice for notice in notices}
    worst = sorted(last.values(), key=lambda notice: WORST_FIRST.index(notice.event))
    lines = [
        _headline(notice)
        + (f" at {_named(notice.revision)[:120]}" if notice.revision.source else "")
        + (f": {notice.cause[:150]}" if notice.cause else "")
        for notice in worst[:_MOST_LISTED]
    ]
    if rest := len(worst) - len(lines) + sum(overflow.values()):
        lines.append(f"and {rest} more")
    namespaces = {notice.namespace for notice in notices}
    scope = (
        f"-n {min(namespaces)}" if namespace or (len(namespaces) == 1 and not overflow) else "-A"
    )
    title = f"{counts.total()} changes on {cluster}: {told}"
    return Message(notices, counts, title, [*lines, f"Next: holdfast status {scope}"])


def _headline(notice: Notice) -> str:
    place = f"{notice.kind} {notice.namespace}/{notice.name}"
    return f"{place} {_HAPPENED[notice.event]} on {notice.cluster}"


def _details(notice: Notice) -> list[str]:
    other = "Waits" if notice.event == "AwaitingApproval" else "Failed"
    parts = {
        other: _named(notice.revision),
        "Runs": _named(notice.running) or "no revision that has been Ready",
        "Cause": notice.cause,
        "Next": notice.command,
    }
    return [f"{label}: {text}" for label, text in parts.items() if text]


def _named(revision: Revision) -> str:
    source = re.sub(r"@?sha\d+:([0-9a-f]{12})[0-9a-f]+", r" \1", revision.source).strip()
    return f'{source} "{revision.subject}" by {revision.author}' if revision.author else source
