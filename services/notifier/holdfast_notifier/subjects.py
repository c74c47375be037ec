"""What notifier keeps of each Component and set. It reads only their documented fields."""

import functools
import hashlib
import sys
from collections.abc import Iterable

import msgspec

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json, labels_of
from holdfast_common.pushes import repository_in

FAILED, ROLLED_BACK = "Failed", "RolledBack"
_LONGEST_CAUSE = 1000
_SET, _SET_REVISION = "holdfast.dev/set", "holdfast.dev/set-revision"


class Revision(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """A source's revision, with its commit's subject and author if those are known."""

    source: str = ""
    subject: str = ""
    author: str = ""

    @property
    def commit(self) -> str:
        """The hash in a git source's revision, which may have a branch in front."""
        return self.source.partition(" ")[0].rpartition(":")[2]


class Fact(msgspec.Struct, frozen=True, gc=False):
    """Something that a message may tell."""

    #: It is told again only if this changes.
    key: str
    cause: str = ""
    revision: Revision = Revision()
    #: When it happened, where the status says so.
    at: str = ""
    #: Failed or RolledBack, for trouble.
    event: str = ""
    #: The subcommand that goes on from there, and its flags.
    command: tuple[str, ...] = ()


class Subject(msgspec.Struct, frozen=True, gc=False):
    """A Component or a set, as far as messages, commit statuses and pushes are concerned."""

    labels: tuple[tuple[str, str], ...]
    #: The repositories for which a push makes it poll.
    repositories: tuple[str, ...]
    #: Ready at its latest spec and source.
    ready: bool
    #: It takes no new revision, since it is suspended, held or being deleted.
    parked: bool
    running: Revision
    latest: Revision
    trouble: Fact | None = None
    last_failure: Fact | None = None
    awaiting: Fact | None = None
    retained: Fact | None = None
    deployed: Fact | None = None
    #: The Secret with its kubeconfig.
    cluster: str = ""
    #: For a git source: its repository, the branch or tag that it follows, and since when it has
    #: had its latest commit.
    git: str = ""
    follows: str = ""
    seen_at: str = ""
    #: The commit that someone has rolled it back from, or suspended it at after a failure.
    unmended: str = ""
    #: For a member, its set and that set's revision. For a set, the revision that it speaks for.
    set: str = ""
    set_revision: int = 0
    #: For a set: the first member that it waits for, how many it is to have, and whether its
    #: latest revision has reached them all.
    waits_for: str = ""
    size: int = 0
    rolled_out: bool = False


def short_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


@functools.lru_cache(4096)
def _revision(source: str, subject: str = "", author: str = "") -> Revision:
    """Make a revision. The Components of one repository share it."""
    return Revision(source, subject, author)


def _with_commit(source: str, commit: Json | None) -> Revision:
    return _revision(source, (commit or {}).get("subject", ""), (commit or {}).get("author", ""))


def _labels(obj: Json) -> tuple[tuple[str, str], ...]:
    return tuple((sys.intern(name), sys.intern(value)) for name, value in labels_of(obj).items())


def _repositories(spec: Json) -> tuple[str, ...]:
    """List the repositories that a Component polls, which a pinned source does not."""
    files = (("git", file.get("git")) for file in spec.get("valuesFiles") or ())
    found = (
        repository_in(
            kind, source.get("url") or source.get("repository", ""), source.get("chart", "")
        )
        for kind, source in (*(spec.get("sourceRef") or {}).items(), *files)
        if kind in ("git", "oci", "helm") and source
        if not (source.get("commit") or source.get("digest"))
    )
    return tuple(map(sys.intern, filter(None, found)))


def _left_by(rollback: Json, entries: dict[int, Json]) -> Revision:
    """Return the revision that a rollback has left, unless it goes to one of the same source."""
    left, held = (entries.get(rollback[name], {}) for name in ("replaces", "revision"))
    source = left.get("sourceRevision", "")
    return Revision() if source == held.get("sourceRevision") else _with_commit(source, left)


def _followed(git: Json, latest: Revision) -> str:
    """Name what a git source follows. The default branch's name is in its revision."""
    if any(pins := tuple(map(git.get, ("tag", "semver", "commit")))):
        return short_digest(*pins)
    return git.get("branch") or latest.source.rpartition("@")[0]


def _kept(names: Iterable[str], words: str) -> Fact | None:
    if not (listed := sorted(names)):
        return None
    more = f" and {len(listed) - 10} more" if len(listed) > 10 else ""
    cause = words.format(", ".join(listed[:10]) + more)
    return Fact(f"{len(listed)} {short_digest(listed)}", cause, command=("prune",))


def component_of(obj: Json) -> Subject:
    spec, status, labels = obj.get("spec") or {}, obj.get("status") or {}, labels_of(obj)
    ready = find_condition(status, "Ready") or {}
    state, reason = status.get("state"), ready.get("reason")
    message, history = ready.get("message", "")[:_LONGEST_CAUSE], status.get("history") or [{}]
    rollback, plan = status.get("rollback") or {}, status.get("plan")
    entries = {entry.get("revision"): entry for entry in history}
    latest = _with_commit(
        status.get("lastAttemptedRevision", ""), status.get("lastAttemptedCommit")
    )
    applied = status.get("lastAppliedRevision", "")
    running = _with_commit(
        applied, next((e for e in history if e.get("sourceRevision") == applied), None)
    )
    is_leaving = "deletionTimestamp" in obj["metadata"]
    is_current = status.get("observedGeneration") == obj["metadata"].get("generation")
    is_ready = is_current and state == "Ready" and not rollback and not is_leaving
    # Commits that change nothing for it keep its content, and so are no news.
    content = entries.get(status.get("revision"), {}).get("digest")
    left = _left_by(rollback, entries) if rollback.get("held") else Revision()
    trouble = awaiting = deployed = last_failure = None
    if failure := status.get("lastFailure"):
        blamed = _with_commit(failure.get("sourceRevision", ""), failure.get("commit"))
        last_failure = Fact("", failure["message"], blamed, failure["at"], FAILED, ("history",))
    if rollback.get("held") and (state == "Ready" or reason == "Suspended"):
        holders = (a.get("user") for a in status.get("actions") or () if a["verb"] == "rollback")
        cause = f"{next(holders, None) or 'someone'} holds it at revision {rollback['revision']}"
        key = short_digest("held", rollback["revision"])
        trouble = Fact(key, cause, left, event=ROLLED_BACK, command=("rollback", "--release"))
    elif state == "Error" and reason == ROLLED_BACK:
        failed = entries.get((status.get("rejected") or {}).get("revision"), {})
        key, revision = (
            short_digest(ROLLED_BACK, failed.get("digest")),
            failed.get("sourceRevision", ""),
        )
        trouble = Fact(
            key, message, _with_commit(revision, failed), event=ROLLED_BACK, command=("reconcile",)
        )
    elif state == "Error" or reason == "Timeout":
        stranded = rollback.get("result") == FAILED
        blamed = Revision() if last_failure and not last_failure.revision.source else latest
        key = short_digest(
            content or status.get("lastAttemptedDigest"), stranded, bool(blamed.source)
        )
        trouble = Fact(key, message, blamed, event=FAILED, command=("why",))
    if plan:
        counts = (
            f"{plan[v]} to {v}" for v in ("delete", "recreate", "change", "create") if plan[v]
        )
        cause = f"revision {plan['revision']} has {', '.join(counts) or 'a hook to run'}"
        awaiting = Fact(str(plan["revision"]), cause, latest, command=("approve",))
    elif reason == "PruneHeld":
        awaiting = Fact(short_digest(content), message, latest, command=("why",))
    if is_ready:
        at = history[0].get("appliedAt") or ready.get("lastTransitionTime", "")
        deployed = Fact(short_digest(content or status.get("lastAppliedDigest")), at=at)
    retained = (
        f"{item['kind']} {item['name']}"
        for item in status.get("inventory") or ()
        if item.get("status") == "Retained"
    )
    unmended = left.commit
    # Times with and without fractions of a second compare as text by their first 19 characters.
    if (
        reason == "Suspended"
        and last_failure
        and last_failure.at[:19] >= status.get("lastAppliedAt", "")[:19]
    ):
        unmended = unmended or last_failure.revision.commit
    git = (spec.get("sourceRef") or {}).get("git") or {}
    number = labels.get(_SET_REVISION, "")
    return Subject(
        _labels(obj),
        _repositories(spec),
        is_ready,
        is_leaving or bool(spec.get("suspend") or rollback.get("held")),
        running,
        latest,
        trouble,
        last_failure,
        awaiting,
        _kept(retained, "it keeps {}, which has left the source"),
        deployed,
        sys.intern(((spec.get("kubeConfig") or {}).get("secretRef") or {}).get("name", "")),
        sys.intern(repository_in("git", git.get("url", ""))),
        sys.intern(_followed(git, latest)),
        (status.get("lastAttemptedCommit") or {}).get("seenAt", ""),
        unmended,
        sys.intern(labels.get(_SET, "")),
        int(number) if number.isdecimal() else 0,
    )


def set_of(obj: Json) -> Subject:
    spec, status = obj["spec"], obj.get("status") or {}
    ready = find_condition(status, "Ready") or {}
    reason, message = ready.get("reason"), ready.get("message", "")[:_LONGEST_CAUSE]
    history, number = status.get("history") or [{}], status.get("revision", 0)
    latest = _revision(status.get("sourceRevision", ""))
    complete: Json = next((record for record in history if record.get("complete")), {})
    is_ready = reason == "Ready" and status["observedGeneration"] == obj["metadata"]["generation"]
    trouble = last_failure = None
    if reason == ROLLED_BACK:
        trouble = Fact(
            short_digest(reason, number), message, latest, "", ROLLED_BACK, ("reconcile",)
        )
    elif status.get("state") == "Error" or reason == "EmptyWave":
        failed = Revision() if reason == "Error" else latest
        trouble = Fact(short_digest(number), message, failed, "", FAILED, ("why",))
    if failure := status.get("lastFailure"):
        revision = _revision(failure.get("sourceRevision", ""))
        last_failure = Fact("", failure["message"], revision, failure["at"], FAILED, ("status",))
    speaks = not spec.get("suspend") and reason not in ("Error", "Retrying")
    return Subject(
        _labels(obj),
        tuple(status.get("repositories") or ()),
        is_ready,
        bool(spec.get("suspend")),
        _revision(complete.get("sourceRevision", "")),
        latest,
        trouble,
        last_failure,
        retained=_kept(status.get("removals") or (), "it keeps {}, which it no longer generates"),
        deployed=Fact(short_digest(number), at=history[0].get("startedAt", ""))
        if is_ready
        else None,
        set_revision=number if speaks else 0,
        waits_for=next(iter(status.get("waitingFor") or ()), ""),
        size=status.get("members", 0),
        rolled_out=speaks and bool(history[0].get("complete")),
    )
