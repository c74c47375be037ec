"""What to do about one object, as a pure function of its manifest, its item and its live state."""

import enum
from dataclasses import dataclass
from datetime import datetime

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_common.protection.rules import FINALIZER_PREFIX, UNPROTECTED
from holdfast_component_reconciler.api.digests import ONCE, is_upstreams
from holdfast_component_reconciler.api.inventory import (
    CHILDREN,
    CLAIM,
    CRD,
    NAMESPACE,
    ON_COMPONENT_CHANGE,
    RUNS,
    SCHEDULED,
    SECRET,
    Item,
    Owner,
    owner_label,
)
from holdfast_component_reconciler.api.names import (
    DIGEST,
    FLUX_RECONCILE,
    IGNORE_FIELDS,
    OWNER_ID,
    PAUSED,
)
from holdfast_component_reconciler.api.other_tools import flux_marks, is_skipped
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.health.kstatus import assess, has_ended
from holdfast_component_reconciler.plan import jobs
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.removal import Removal, Verdict
from holdfast_component_reconciler.ssa import drift, field_managers, field_owners, placeholders
from holdfast_component_reconciler.ssa.paths import Path, parse_paths, with_live_values
from holdfast_component_reconciler.ssa.subset import differences, is_subset


class Action(enum.Enum):
    """What can be done about one of a revision's objects."""

    NONE = enum.auto()
    CREATE = enum.auto()
    AWAIT_DELETION = enum.auto()
    PAUSE = enum.auto()
    #: A rollback leaves a claim or CRD as a later revision has made it.
    KEEP_NEWER = enum.auto()
    #: A CRD of a chart's `crds/` belongs to someone else, and is only used.
    SHARE = enum.auto()
    APPLY = enum.auto()
    REPLACE = enum.auto()
    RECREATE = enum.auto()
    #: Write our digest on an object that is as it should be.
    RESTAMP = enum.auto()
    #: Let a deleted object go that a ProtectionRule holds for the Component's own workloads.
    UNPROTECT = enum.auto()
    #: A finished hook, or a Job with a time to live, has been removed. Or it is to be skipped.
    COMPLETE = enum.auto()
    #: A Job or Pod failed, and was removed for that. Only a new revision runs it again.
    STAY_FAILED = enum.auto()
    #: Delete a Job or Pod whose failure is in the inventory, as its manifest asks.
    DISCARD = enum.auto()
    #: Give a Job whose end is in the inventory its real time to live.
    EXPIRE = enum.auto()


@dataclass(frozen=True)
class Decision:
    """The action for one object, and the drift that it undoes."""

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
        asked = parse_paths(f"{annotations_of(manifest.body).get(IGNORE_FIELDS, '')},{theirs}")
    except ValueError as error:
        raise ComponentError(f"{manifest.item.id}: {IGNORE_FIELDS}: {error}") from None
    return [*asked, *_brakes(live)] if manifest.item.id.type in CHILDREN else asked


def _brakes(child: Json) -> list[Path]:
    """List the fields by which someone has stopped a nested Component from writing or deleting."""
    return [
        ("spec", name)
        for name, value in (("suspend", True), ("deletePolicy", "Orphan"))
        if (child.get("spec") or {}).get(name) == value
        if field_managers.is_set_by_hand(child, name)
    ]


def others_paths(manifest: Manifest, live: Json) -> list[Path]:
    """List the fields that are never taken from whoever has set them."""
    return [*ignored_paths(manifest, live), *placeholders.filled(manifest.body, live)]


def applied_body(manifest: Manifest, live: Json) -> Json:
    """Return the body to apply: the manifest without what is left to others."""
    body = with_live_values(
        _with_upstreams_stamp(manifest, live), live, ignored_paths(manifest, live)
    )
    body = with_live_values(body, {}, placeholders.filled(manifest.body, live))
    return jobs.with_safe_ttl(drift.without_placeholders(body, live), live)


def _with_upstreams_stamp(manifest: Manifest, live: Json) -> Json:
    """Keep upstream's digest on an unchanged Deployment, as any annotation counts a generation."""
    item, stamp = manifest.item, annotations_of(live).get(DIGEST, "")
    if item.id.type != ("apps", "Deployment") or item.phase == SCHEDULED or not is_upstreams(stamp):
        return manifest.body
    kept = with_live_values(manifest.body, live, [("metadata", "annotations", DIGEST)])
    return kept if is_subset(kept, live) else manifest.body


def is_paused(live: Json) -> bool:
    return bool(pause_of(live))


def pause_of(live: Json) -> str:
    """Name the annotation that pauses the object, if it has one."""
    if annotations_of(live).get(PAUSED) == "true":
        return PAUSED
    return FLUX_RECONCILE if flux_marks(live).get("reconcile") == "disabled" else ""


def update_policy(item: Item) -> str:
    """Return the effective policy. A Namespace or CRD is never recreated: that would empty it."""
    holds_others = item.id.type in (CRD, NAMESPACE)
    return "SsaMerge" if holds_others and item.update_policy == "Recreate" else item.update_policy


def reapply_in(item: Item, interval: float, now: datetime) -> float | None:
    """Return the seconds until the object is written again without cause, or None for never."""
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
    """Decide what to do about an object that is the Component's, or that it may adopt."""
    item, wanted = manifest.item, manifest.body
    applied, marks = item.phase != SCHEDULED, flux_marks(wanted)
    if is_skipped(wanted):
        return Decision(Action.COMPLETE)
    if live is None or "deletionTimestamp" in live["metadata"]:
        expires = jobs.ttl_of(wanted) is not None
        succeeded = item.phase == "Ready" and item.status != "Failed"
        runs_once = expires or (manifest.options.hook and item.id.type in RUNS)
        if runs_once and succeeded and not wanted["spec"].get("suspend"):
            return Decision(Action.COMPLETE)
        if live is not None:
            return Decision(
                Action.UNPROTECT
                if _can_be_made_anew(manifest, live, owner)
                else Action.AWAIT_DELETION
            )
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
    if marks.get("ssa") == "ifnotpresent" or (
        stamped and marks.get("driftDetection") == "disabled"
    ):
        return Decision(Action.NONE if stamped else Action.RESTAMP)
    write = {"Replace": Action.REPLACE, "Recreate": Action.RECREATE}.get(policy, Action.APPLY)
    if not stamped and not applied:
        same_as_upstream = (
            is_upstreams(stamp)
            and item.reconcile_policy != ON_COMPONENT_CHANGE
            and [edit.path for edit in drift.edited_fields(wanted, live)]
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
    if by_upstream or field_managers.restorer(live):
        return Decision(Action.APPLY)
    edits = drift.edited_fields(applied_body(manifest, live), live)
    if policy == "SsaOverride" and not edits:
        edits = drift.added_by_kubectl(live, others_paths(manifest, live))
    if not edits and not stamped:  # all Components share one field manager, so only the stamp tells
        writer = annotations_of(live).get(OWNER_ID, "").partition("/")[2]
        return Decision(Action.APPLY, f"Component {writer} wrote other content")
    if edits:
        return Decision(Action.APPLY, field_owners.in_words(edits))
    return Decision(Action.APPLY if reapply else Action.NONE)


def _can_be_made_anew(manifest: Manifest, live: Json, owner: Owner) -> bool:
    """Tell whether only ProtectionRules hold it, and the manifest has all of its content."""
    finalizers = live["metadata"].get("finalizers", ())
    held = finalizers and all(name.startswith(FINALIZER_PREFIX) for name in finalizers)
    is_setting = manifest.item.id.type in (SECRET, ("", "ConfigMap"))
    whole = is_setting and all(
        (manifest.body.get(name) or {}) == (live.get(name) or {}) for name in ("data", "binaryData")
    )
    asked = annotations_of(live).get(UNPROTECTED) == "true"
    return bool(held and whole and owner_label(live) == owner.label and not asked)


def unless_data(decision: Decision, removal: Removal) -> Decision:
    """Keep a decision that deletes the object only if its removal is allowed.

    Data is changed in place instead, or the write is refused.
    """
    if removal.verdict is Verdict.DELETE:
        return decision
    return Decision(Action.APPLY if decision.action is Action.RECREATE else Action.NONE)


def _after_its_end(manifest: Manifest, live: Json) -> Action | None:
    item, failed = manifest.item, has_ended(live) and assess(live).status == "Failed"
    if item.phase == SCHEDULED:
        mended = (
            item.digest == ONCE and not has_ended(live) and _runs_otherwise(manifest.body, live)
        )
        return Action.RECREATE if manifest.options.hook and (failed or mended) else None
    if failed and item.status == "Failed" and manifest.options.delete_failed:
        return Action.DISCARD
    recorded = has_ended(live) and item.status == assess(live).status
    return Action.EXPIRE if recorded and jobs.is_withheld(manifest.body, live) else None


def _runs_otherwise(wanted: Json, live: Json) -> bool:
    """Whether a Job's or Pod's manifest starts another program than the live one has."""
    programs = "image", "command", "args", "value", "serviceAccountName"
    return any(path.rpartition(".")[2] in programs for path, *_ in differences(wanted, live))
