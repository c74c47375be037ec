"""What is news about a Component or set, given what has been told, as a pure function."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from holdfast_notifier.subjects import Fact, Subject

RECOVERED, AWAITING, RETAINED = "Recovered", "AwaitingApproval", "Retained"
DEPLOYED, DRIFT = "Deployed", "Drift"
_MISSED = "missed"
DEFAULT_EVENTS = "Failed", RECOVERED, "RolledBack", AWAITING, RETAINED


class Mark(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """The keys of the facts that a Notifier has told of one subject."""

    trouble: str = ""
    #: Another subject has spoken for that trouble, and so does for the recovery.
    silent: bool = False
    #: The time of the last failure that needs no telling any more.
    failed_at: str = ""
    awaiting: str = ""
    retained: str = ""
    deployed: str = ""
    drift: str = ""


class News(NamedTuple):
    """An event to tell, and its fact."""

    event: str
    fact: Fact


class Hearing(NamedTuple):
    """How a Notifier listens."""

    events: frozenset[str]
    #: What was over before this time is no news.
    since: str

    def is_recent(self, fact: Fact) -> bool:
        return bool(fact.at) and datetime.fromisoformat(fact.at) >= datetime.fromisoformat(
            self.since
        )


class Told(NamedTuple):
    """What is told of another subject in this one's place, as of a set for its member."""

    trouble: bool = False
    deployment: bool = False


def news_of(
    subject: Subject, drift: Fact | None, mark: Mark, hearing: Hearing, told: Told
) -> tuple[list[News], Mark]:
    """Return what to tell, and the mark that keeps it from being told again."""
    news, mark = _of_trouble(subject, mark, hearing, is_told=told.trouble)
    if (deployed := subject.deployed) and DEPLOYED in hearing.events:
        is_new = deployed.key != mark.deployed if mark.deployed else hearing.is_recent(deployed)
        is_told = told.deployment or (news and RECOVERED in hearing.events)
        news += [News(DEPLOYED, deployed)] * (is_new and not is_told)
        mark = replace(mark, deployed=deployed.key) if is_new else mark
    if (awaiting := subject.awaiting) and awaiting.key != mark.awaiting:
        news.append(News(AWAITING, awaiting))
    retained = subject.retained
    if retained and retained.key != mark.retained and _count(retained.key) >= _count(mark.retained):
        news.append(News(RETAINED, retained))
    if drift and drift.key != mark.drift and DRIFT in hearing.events and hearing.is_recent(drift):
        news.append(News(DRIFT, drift))
        mark = replace(mark, drift=drift.key)
    # While it is not Ready, a status may lack for a moment what it will have again.
    mark = replace(
        mark,
        awaiting=awaiting.key if awaiting else mark.awaiting * (not subject.ready),
        retained=retained.key if retained else mark.retained * (not subject.ready),
    )
    return [found for found in news if found.event in hearing.events], mark


def _of_trouble(
    subject: Subject, mark: Mark, hearing: Hearing, *, is_told: bool
) -> tuple[list[News], Mark]:
    news, trouble, last = list[News](), subject.trouble, subject.last_failure
    if last and last.at != mark.failed_at and hearing.is_recent(last):
        if not trouble and not mark.trouble:  # it came and went while nobody was looking
            trouble = replace(last, key=_MISSED)
        mark = replace(mark, failed_at=last.at)
    if trouble and mark.trouble == _MISSED:  # it is the same failure, after another try
        mark = replace(mark, trouble=trouble.key)
    elif trouble and trouble.key != mark.trouble:
        news += [News(trouble.event, trouble)] * (not is_told)
        silent = is_told and (mark.silent or not mark.trouble)
        mark = replace(mark, trouble=trouble.key, silent=silent)
    if subject.ready and mark.trouble:
        news += [News(RECOVERED, Fact(mark.trouble))] * (not mark.silent)
        mark = replace(mark, trouble="", silent=False)
    return news, mark


def _count(retained: str) -> int:
    return int(retained.partition(" ")[0] or 0)
