"""The status that each commit is to have on each cluster, as a pure function of the Components."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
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
        owner, failure = Key(key.namespace, subject.set), subject.last_failure
        if failure and failure.revision.source and hearing.is_recent(failure):
            place = Place(subject.git, subject.cluster, failure.revision.commit)
            past[place] = CommitStatus(FAILURE, "A Component has failed", is_past=True)
        groups[subject.git, owner if owner in sets else subject.follows].append(subject)
    states: dict[Place, Counter[str]] = defaultdict(Counter)
    for (repository, followed), group in groups.items():
        owner_set = sets[followed] if isinstance(followed, Key) else None
        for subject, commit, state in _of_set(owner_set, group) if owner_set else _of_branch(group):
            if commit:
                states[Place(repository, subject.cluster, commit)][state] += 1
    return past | {place: _summed(counts) for place, counts in states.items()}


def _of_branch(group: list[Subject]) -> Iterator[tuple[Subject, str, str]]:
    """Judge each follower at the newest commit. One that is parked is not waited for."""
    commit = max(group, key=_seen_at).latest.commit
    for subject in group:
        if (state := _state(subject, commit)) != PENDING or not subject.parked:
            yield subject, commit, state


def _of_set(owner: Subject, members: list[Subject]) -> Iterator[tuple[Subject, str, str]]:
    """Judge each member at the set's commit."""
    if " " in owner.latest.source:  # a set with several sources names only the first
        yield from ((m, m.latest.commit, _state(m, m.latest.commit)) for m in members)
        return
    commit, is_given_up = owner.latest.commit, owner.trouble and owner.trouble.event == ROLLED_BACK
    are_more_to_come = len(members) < owner.size and not owner.rolled_out
    for member in members:
        state = FAILURE if is_given_up else _state(member, commit)
        yield member, commit, PENDING if state == SUCCESS and are_more_to_come else state


def _state(subject: Subject, commit: str) -> str:
    if subject.ready:
        return SUCCESS if subject.latest.commit == commit else PENDING
    if commit in (subject.trouble and subject.trouble.revision.commit, subject.unmended):
        return FAILURE
    # It has run this commit well, and what has stopped it since is not the commit's fault.
    is_stopped = subject.parked or subject.trouble
    return SUCCESS if is_stopped and subject.running.commit == commit else PENDING


def _seen_at(subject: Subject) -> float:
    return datetime.fromisoformat(subject.seen_at).timestamp() if subject.seen_at else 0.0


def _summed(counts: Counter[str]) -> CommitStatus:
    total = f"{counts.total()} Component{'s' * (counts.total() > 1)}"
    if counts[FAILURE]:
        return CommitStatus(FAILURE, f"Failed for {counts[FAILURE]} of {total}")
    if counts[PENDING]:
        return CommitStatus(PENDING, "Not every Component is Ready yet")
    return CommitStatus(SUCCESS, f"Ready for {total}")
