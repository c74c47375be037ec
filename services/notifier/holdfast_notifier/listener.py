"""One Notifier's view of the estate: whom it hears, and the notices that it has to send."""

import shlex
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_common import Key
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.labels import Selector
from holdfast_notifier.commits import CommitStatus, Place, statuses_of
from holdfast_notifier.estate import Estate, is_set, set_key
from holdfast_notifier.ledger import Ledger, Notice
from holdfast_notifier.news import Hearing, Mark, News, Told, news_of
from holdfast_notifier.subjects import ROLLED_BACK, Revision, Subject

_NOTHING_TOLD = Mark()


@dataclass(frozen=True)
class Listener:
    """Turns changes of the estate into entries of one Notifier's ledger."""

    estate: Estate
    ledger: Ledger
    #: Empty for a Notifier that hears all namespaces.
    namespace: str
    selector: Selector
    events: frozenset[str]
    #: The name of our own cluster.
    cluster: str

    def heard(self, key: Key) -> Subject | None:
        """Return the subject, if it exists and the Notifier hears it."""
        subject = self.estate.get(key) if self.namespace in ("", key.namespace) else None
        return subject if subject and self.selector.matches(dict(subject.labels)) else None

    def look_at_all(self) -> None:
        present = {str(key): key for key in self.estate.keys() if self.heard(key)}  # noqa: SIM118
        for name in self.ledger.marks.keys() - present.keys():
            del self.ledger.marks[name]
        for key in present.values():
            self.look_at(key)

    def look_at(self, key: Key) -> bool:
        """Note what is news about a subject, and return whether the ledger has changed."""
        marks, name = self.ledger.marks, str(key)
        if not (subject := self.heard(key)):
            return marks.pop(name, None) is not None
        before, hearing = marks.get(name, _NOTHING_TOLD), Hearing(self.events, self.ledger.since)
        drift, told = self.estate.drift_of(key), self._told_elsewhere(key, subject)
        news, mark = news_of(subject, drift, before, hearing, told)
        for found in news:
            self.ledger.add(self._notice(key, subject, found))
        if mark == _NOTHING_TOLD:
            marks.pop(name, None)
        else:
            marks[name] = mark
        return bool(news) or mark != before

    def _told_elsewhere(self, key: Key, subject: Subject) -> Told:
        """Let a set speak for its members during a rollout, and them for it afterwards."""
        if is_set(key):
            culprit = self.heard(key._replace(name=subject.waits_for))
            return Told(trouble=subject.rolled_out and bool(culprit))
        owner = self.heard(set_key(key.namespace, subject.set)) if subject.set else None
        if not owner or not owner.set_revision or subject.parked:
            return Told()
        is_going_back = owner.trouble is not None and owner.trouble.event == ROLLED_BACK
        is_latest = subject.set_revision >= owner.set_revision
        is_over = owner.rolled_out and subject.set_revision == owner.set_revision
        return Told(is_going_back or (is_latest and not is_over), is_going_back or is_latest)

    def _notice(self, key: Key, subject: Subject, news: News) -> Notice:
        fact, cluster = news.fact, subject.cluster
        running, revision = subject.running, fact.revision
        if is_set(key):
            members = self.estate.members_of(key)
            running, revision = (_with_commit(r, members) for r in (running, revision))
            culprit = self.estate.get(key._replace(name=subject.waits_for))
            cluster = culprit.cluster if culprit else ""
        verb, *flags = fact.command or ("",)
        typed = f"hfc/{key.name}" if verb == "why" and not is_set(key) else key.name
        return Notice(
            news.event,
            "ComponentSet" if is_set(key) else "Component",
            key.namespace,
            key.name.rpartition("/")[2],
            f"{cluster} (from {self.cluster})" if cluster else self.cluster,
            timestamp(datetime.now(UTC)),
            running,
            revision,
            fact.cause,
            verb and shlex.join(["holdfast", verb, typed, "-n", key.namespace, *flags]),
        )

    def statuses(self) -> dict[Place, CommitStatus]:
        components = (
            (entry.key, entry.fields)
            for entry in self.estate.components
            if entry.fields.git and self._counts(entry.key, entry.fields)
        )
        sets = {entry.key: entry.fields for entry in self.estate.sets}
        return statuses_of(components, sets, Hearing(self.events, self.ledger.since))

    def _counts(self, key: Key, subject: Subject) -> bool:
        return bool(
            self.heard(key) or (subject.set and self.heard(set_key(key.namespace, subject.set)))
        )


def _with_commit(revision: Revision, members: list[Subject]) -> Revision:
    """Add to a set's revision the subject and author, which only its members have fetched."""
    for member in members:
        failed = member.last_failure.revision if member.last_failure else member.latest
        for known in (member.latest, member.running, failed):
            if known.author and known.commit == revision.commit:
                return Revision(revision.source, known.subject, known.author)
    return revision
