"""The status that each commit is to have on each cluster, as a pure function of the Components."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from holdfast_common import Key
from holdfast_notifier.news import Hearing
from holdfast_notifier.subjects import ROLLED_BACK, Subject

PENDING, SUCCESS, FAILURE = "pending", "success", "failure"


class Place(NamedTuple):
    """Where a status goes. An empty cluster is our own."""

    repository: str
    cluster: str
    commit: str


class CommitStatus(NamedTuple):
    """A sum of Components. It has no name and no error's text, since it may be public."""

    state: str
    description: str
    #: The Components have moved on. It is only for a commit that has had no verdict.
    is_past: bool = False


def statuses_of(
    components: Iterable[tuple[Key, Subject]], sets: Mapping[Key, Subject], hearing: Hearing
) -> dict[Place, CommitStatus]:
    """Sum up the newest commit of each branch, tag or set.

    A Component that has yet to take that commit counts as pending, so the first to be Ready does
    not turn it green. An older commit keeps the status that it had.
    """
    groups: dict[tuple[str, Key | str], list[Subject]] = defaultdict(list)
    past: dict[Place, CommitStatus] = {}
    for key, subject in components:
        owner = Key(key.namespace, subject.set)
        if (
            (failure := subject.last_failure)
            and failure.revision.source
            and hearing.is_recent(failure)
        ):
            place = Place(subject.git, subject.cluster, failure.revision.commit)
            past[place] = CommitStatus(FAILURE, "A Component has failed", is_past=True)
        if not subject.parked:
            groups[subject.git, owner if owner in sets else subject.follows].append(subject)
    states: dict[Place, Counter[str]] = defaultdict(Counter)
    for (repository, followed), group in groups.items():
        owning = sets[followed] if isinstance(followed, Key) else None
        is_given_up = owning and owning.trouble and owning.trouble.event == ROLLED_BACK
        # A set with several sources names only the first, so its members speak for themselves.
        is_whole = owning and " " not in owning.latest.source
        newest = owning if owning and is_whole else max(group, key=_seen_at)
        for subject in group:
            if commit := (subject if owning and not is_whole else newest).latest.commit:
                state = FAILURE if is_given_up and is_whole else _state(subject, commit)
                states[Place(repository, subject.cluster, commit)][state] += 1
    return past | {place: _summed(counts) for place, counts in states.items()}


def _state(subject: Subject, commit: str) -> str:
    if subject.latest.commit != commit:
        return PENDING
    return FAILURE if subject.trouble else SUCCESS if subject.ready else PENDING


def _seen_at(subject: Subject) -> float:
    return datetime.fromisoformat(subject.seen_at).timestamp() if subject.seen_at else 0.0


def _summed(counts: Counter[str]) -> CommitStatus:
    total = f"{counts.total()} Component{'s' * (counts.total() > 1)}"
    if counts[FAILURE]:
        return CommitStatus(FAILURE, f"Failed for {counts[FAILURE]} of {total}")
    if counts[PENDING]:
        return CommitStatus(PENDING, f"Not Ready yet for all of {total}")
    return CommitStatus(SUCCESS, f"Ready for {total}")
