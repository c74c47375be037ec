"""What to do about one object, as a pure function of its manifest, its item and its live state."""

import enum
from dataclasses import dataclass
from datetime import datetime

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.digests import ONCE, is_upstreams
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inventory import (
    CLAIM,
    CRD,
    NAMESPACE,
    ON_COMPONENT_CHANGE,
    RUNS,
    SCHEDULED,
    Item,
    Owner,
    owner_label,
)
from holdfast_component_reconciler.api.names import DIGEST, IGNORE_FIELDS, OWNER_ID, PAUSED
from holdfast_component_reconciler.apply import blame, drift, jobs, ownership, placeholders
from holdfast_component_reconciler.apply.covering import covers
from holdfast_component_reconciler.apply.fields import Path, parse_paths, with_live_values
from holdfast_component_reconciler.apply.manifests import Manifest
from holdfast_component_reconciler.health.kstatus import assess, has_ended
from holdfast_component_reconciler.plan.removal import Removal, Verdict


class Action(enum.Enum):
    NONE = enum.auto()
    CREATE = enum.auto()
    AWAIT_DELETION = enum.auto()
    PAUSE = enum.auto()
    #: A rollback leaves a claim or CRD as a later revision has made it.
    KEEP_NEWER = enum.auto()
    APPLY = enum.auto()
    REPLACE = enum.auto()
    RECREATE = enum.auto()
    #: Write our digest on an object that is as it should be.
    RESTAMP = enum.auto()
    #: A finished Job was removed by its own ttlSecondsAfterFinished.
    COMPLETE = enum.auto()
    #: A Job or Pod failed, and was removed for that. Only a new revision runs it again.
    STAY_FAILED = enum.auto()
    #: Delete a Job or Pod whose failure is in the inventory, as its manifest asks.
    DISCARD = enum.auto()
    #: Give a Job whose end is in the inventory its real time to live.
    EXPIRE = enum.auto()


@dataclass(frozen=True)
class Decision:
    action: Action
    #: What someone else did, if the action is to undo that.
    undoes: str = ""


def ignored_paths(manifest: Manifest, live: Json) -> list[Path]:
    theirs = (
        ""
        if drift.we_set_annotation(live, IGNORE_FIELDS)
        else annotations_of(live).get(IGNORE_FIELDS, "")
    )
    try:
        return parse_paths(f"{annotations_of(manifest.body).get(IGNORE_FIELDS, '')},{theirs}")
    except ValueError as error:
        raise ComponentError(f"{manifest.item.id}: {IGNORE_FIELDS}: {error}") from None


def others_paths(manifest: Manifest, live: Json) -> list[Path]:
    """The fields that are never taken from whoever has set them."""
    return [*ignored_paths(manifest, live), *placeholders.filled(manifest.body, live)]


def applied_body(manifest: Manifest, live: Json) -> Json:
    """The manifest, less what is left to others."""
    body = with_live_values(
        _with_upstreams_stamp(manifest, live), live, ignored_paths(manifest, live)
    )
    body = with_live_values(body, {}, placeholders.filled(manifest.body, live))
    return jobs.with_safe_ttl(drift.without_placeholders(body, live), live)


def _with_upstreams_stamp(manifest: Manifest, live: Json) -> Json:
    """A Deployment counts a generation for any annotation, so an unchanged one keeps its stamp."""
    item, stamp = manifest.item, annotations_of(live).get(DIGEST, "")
    if item.id.type != ("apps", "Deployment") or item.phase == SCHEDULED or not is_upstreams(stamp):
        return manifest.body
    kept = with_live_values(manifest.body, live, [("metadata", "annotations", DIGEST)])
    return kept if covers(kept, live) else manifest.body


def is_paused(live: Json) -> bool:
    return annotations_of(live).get(PAUSED) == "true"


def update_policy(item: Item) -> str:
    """Recreating a Namespace or CRD would delete all that is in it."""
    holds_others = item.id.type in (CRD, NAMESPACE)
    return "SsaMerge" if holds_others and item.update_policy == "Recreate" else item.update_policy


def reapply_in(item: Item, interval: float, now: datetime) -> float | None:
    """Seconds until the object is written again without cause; None for never."""
    if (
        not item.last_applied_at
        or item.reconcile_policy == "Once"
        or update_policy(item) == "Recreate"
    ):
        return None
    age = (now - datetime.fromisoformat(item.last_applied_at)).total_seconds()
    return interval - abs(age)  # it is negative if the clock was set back


def decide(
    manifest: Manifest,
    live: Json | None,
    owner: Owner,
    *,
    reapply: bool,
    rolling_back: bool = False,
) -> Decision:
    """For an object that is the Component's, or that it may adopt."""
    item, wanted = manifest.item, manifest.body
    applied = item.phase != SCHEDULED
    if live is None or "deletionTimestamp" in live["metadata"]:
        expires = jobs.ttl_of(wanted) is not None
        succeeded = item.phase == "Ready" and item.status != "Failed"
        if expires and succeeded and not wanted["spec"].get("suspend"):
            return Decision(Action.COMPLETE)
        if live is not None:
            return Decision(Action.AWAIT_DELETION)
        if applied and item.status == "Failed" and (expires or manifest.options.delete_failed):
            return Decision(Action.STAY_FAILED)
        return Decision(Action.CREATE, "it was deleted" if applied else "")
    lifted = drift.we_set_annotation(live, PAUSED) and not is_paused(wanted)
    if is_paused(live) and not lifted:
        return Decision(Action.PAUSE)
    if item.id.type in RUNS and (action := _after_its_end(manifest, live)):
        return Decision(action)
    policy, stamp = update_policy(item), annotations_of(live).get(DIGEST, "")
    if rolling_back and item.id.type in (CLAIM, CRD) and stamp != item.digest:
        return Decision(Action.KEEP_NEWER)
    wanted = _with_upstreams_stamp(manifest, live)
    stamped = stamp == annotations_of(wanted)[DIGEST] and owner_label(live) == owner.label
    write = {"Replace": Action.REPLACE, "Recreate": Action.RECREATE}.get(policy, Action.APPLY)
    if not stamped and not applied:
        same_as_upstream = (
            is_upstreams(stamp)
            and item.reconcile_policy != ON_COMPONENT_CHANGE
            and [e.path for e in drift.edited_fields(wanted, live)]
            == [f"metadata.annotations.{DIGEST}"]
        )
        harmless = write is Action.RECREATE and (same_as_upstream or stamp == item.digest)
        return Decision(Action.RESTAMP if harmless or stamp == item.digest == ONCE else write)
    if write is not Action.APPLY or item.reconcile_policy == "Once":
        if reapply:
            return Decision(write)
        return (
            Decision(Action.NONE)
            if stamped
            else Decision(Action.RESTAMP, "" if is_upstreams(stamp) else "its stamp was changed")
        )
    by_upstream = not stamped and is_upstreams(stamp) and owner_label(live) == owner.label
    if by_upstream or ownership.restorer(live):
        return Decision(Action.APPLY)
    edits = drift.edited_fields(applied_body(manifest, live), live)
    if policy == "SsaOverride" and not edits:
        edits = drift.added_by_kubectl(live, others_paths(manifest, live))
    if not edits and not stamped:  # all Components share one field manager, so only the stamp tells
        writer = annotations_of(live).get(OWNER_ID, "").partition("/")[2]
        return Decision(Action.APPLY, f"Component {writer} wrote other content")
    if edits:
        return Decision(Action.APPLY, blame.in_words(edits))
    return Decision(Action.APPLY if reapply else Action.NONE)


def unless_data(decision: Decision, removal: Removal) -> Decision:
    """For an action that deletes the object. Data is changed in place, or the write is refused."""
    if removal.verdict is Verdict.DELETE:
        return decision
    return Decision(Action.APPLY if decision.action is Action.RECREATE else Action.NONE)


def _after_its_end(manifest: Manifest, live: Json) -> Action | None:
    item, failed = manifest.item, has_ended(live) and assess(live).status == "Failed"
    if item.phase == SCHEDULED:
        return Action.RECREATE if failed and manifest.options.hook else None
    if failed and item.status == "Failed" and manifest.options.delete_failed:
        return Action.DISCARD
    recorded = has_ended(live) and item.status == assess(live).status
    return Action.EXPIRE if recorded and jobs.is_withheld(manifest.body, live) else None
