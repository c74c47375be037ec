"""The parts of a status that say what has run, what waits for approval and what is rolled back.

Upstream's CRD has none of them, and drops them when they are written.
"""

import msgspec

from holdfast_component_reconciler.api.names import ROLLBACK_TO

#: How a revision or a rollback has gone. Neither has a result while it is under way.
READY, FAILED, SUPERSEDED = "Ready", "Failed", "Superseded"


def shortened_hold(value: str) -> str:
    """Cut a value of `rollback-to` to the length that a status repeats."""
    return value[:40]


def hold_refused(value: str) -> str:
    """Return the first words of the message that refuses this value of `rollback-to`."""
    return f"{ROLLBACK_TO} is {shortened_hold(value)!r}, but"


class StatusPart(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """The base of the structs that make up a status."""


class Commit(StatusPart, frozen=True):
    """A commit of a git source. Its subject and author are empty until it has been fetched."""

    subject: str = ""
    author: str = ""
    #: When the Component took it up.
    seen_at: str = ""


class Failure(StatusPart, frozen=True):
    """How a Component last began to fail. It stays, so that a notifier that was down can tell."""

    at: str
    message: str
    #: Empty if no revision is to blame, as when the source cannot be reached.
    source_revision: str = ""
    commit: Commit | None = None


class Action(StatusPart, frozen=True):
    """An entry of `status.actions`: something that a person has done."""

    #: approve, rollback, release, prune, confirm, remove, suspend or resume.
    verb: str
    at: str
    #: Empty if the change came without the annotation that names its user.
    user: str = ""
    #: The revision that was approved, rolled back to, or whose data was pruned.
    revision: int = 0
    #: Tells one confirmation of a prune from the next.
    token: str = ""


class HistoryEntry(StatusPart, frozen=True):
    """One revision that has been applied, and how it went."""

    revision: int
    # The digest of the stored content.
    digest: str
    source_revision: str = ""
    source_digest: str = ""
    #: `References.intent`: all inputs but the artifact.
    inputs_digest: str = ""
    applied_at: str = ""
    result: str = ""
    #: Why it has failed.
    cause: str = ""
    #: The kinds that had a failed object when it was applied. Empty once it is ready.
    failed_before: tuple[str, ...] = ()
    #: Those of its commit, if the source is git.
    subject: str = ""
    author: str = ""

    def __str__(self) -> str:
        source = f" ({self.source_revision})" if self.source_revision else ""
        return f"revision {self.revision}{source}"


class PlannedChange(StatusPart, frozen=True):
    """What a plan that waits for approval would do to one object."""

    #: Delete, Recreate, Retain, Change, Create, or Run for a hook's Job or Pod.
    action: str
    kind: str
    name: str
    group: str = ""
    namespace: str = ""
    #: Set for data that the approval would delete. It deletes no other object of that name.
    uid: str = ""
    #: What is lost with it, or which nested Component it belongs to.
    note: str = ""


class PendingPlan(StatusPart, frozen=True):
    """A stored revision that waits for approval."""

    revision: int
    digest: str
    create: int
    change: int
    recreate: int
    delete: int
    # The changes. Those that destroy something come first, since a long list is cut.
    objects: tuple[PlannedChange, ...] = ()


class Rejection(StatusPart, frozen=True):
    """A revision that has failed, and is not tried again until there is a reason to."""

    revision: int
    #: The request for a reconcile that the Component had then. Another one is such a reason.
    requested_at: str = ""


class Rollback(StatusPart, frozen=True):
    """An earlier revision that runs in place of the latest."""

    revision: int
    replaces: int
    #: An annotation asks for it, as opposed to a failure.
    held: bool = False
    #: Its hooks run once for each value. Empty if the content was running anyway.
    occasion: str = ""
    #: As in `Rejection`. Another one runs a failed rollback again.
    requested_at: str = ""
    result: str = ""
