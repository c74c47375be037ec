"""What becomes of a claim's volume, as pure functions.

A claim carries a finalizer while its volume would be reclaimed. Once the claim is deleted, the
volume is set to Retain, and only then is the claim let go. Setting Retain any earlier would hide
that a user has chosen it too, and the bin would later delete a volume that they meant to keep.
"""

import enum
from datetime import datetime
from typing import NamedTuple

from holdfast_common.kube.objects import Entry, Json, Key, annotations_of
from holdfast_common.references.claims import holds_data
from holdfast_recycle_bin.names import KEEP_VOLUME, KEPT_UNTIL, OWN_POLICY

RETAIN = "Retain"
POLICY = "persistentVolumeReclaimPolicy"


class Volume(NamedTuple):
    """What the cache keeps of a PersistentVolume."""

    policy: str
    phase: str
    claim: Key
    claim_uid: str
    #: The policy that it had before the bin set Retain.
    own_policy: str = ""
    kept_until: datetime | None = None

    @property
    def is_kept(self) -> bool:
        return bool(self.own_policy) and self.policy == RETAIN


def volume_of(obj: Json) -> Volume:
    annotations, reference = annotations_of(obj), obj["spec"].get("claimRef") or {}
    own_policy = annotations.get(OWN_POLICY, "")
    try:
        until = datetime.fromisoformat(annotations.get(KEPT_UNTIL, ""))
    except ValueError:  # the time then starts again
        until = None
    return Volume(
        obj["spec"].get(POLICY, RETAIN),
        (obj.get("status") or {}).get("phase", ""),
        Key(reference.get("namespace", ""), reference.get("name", "")),
        reference.get("uid", ""),
        own_policy if own_policy in ("Delete", "Recycle") else "",
        until if until and until.tzinfo else None,
    )


def volume_name_of(claim: Json) -> str:
    """Return the name of the claim's volume, or "" if it has none that is worth keeping."""
    return str(claim["spec"].get("volumeName", "")) if holds_data(claim) else ""


class ClaimStep(enum.Enum):
    """What to do next about a claim and its volume."""

    NONE = enum.auto()
    ADD_FINALIZER = enum.auto()
    RETAIN_VOLUME = enum.auto()
    #: A kept volume is bound again.
    GIVE_POLICY_BACK = enum.auto()
    REMOVE_FINALIZER = enum.auto()


def next_for_claim(claim: Entry[str], volume: Volume | None, *, enabled: bool) -> ClaimStep:
    has_finalizer = KEEP_VOLUME in claim.finalizers
    if volume and volume.claim_uid == claim.uid:
        reclaimed = enabled and volume.policy != RETAIN
        if claim.terminating:
            if reclaimed and not volume.own_policy:
                return ClaimStep.RETAIN_VOLUME
        elif enabled and not has_finalizer and (reclaimed or volume.own_policy):
            return ClaimStep.ADD_FINALIZER
        elif volume.own_policy:
            return ClaimStep.GIVE_POLICY_BACK if volume.phase == "Bound" else ClaimStep.NONE
        elif reclaimed:
            return ClaimStep.NONE
    return ClaimStep.REMOVE_FINALIZER if has_finalizer else ClaimStep.NONE


class VolumeStep(enum.Enum):
    """What to do next about a volume whose claim is gone."""

    NONE = enum.auto()
    START_CLOCK = enum.auto()
    WAIT = enum.auto()
    GIVE_POLICY_BACK = enum.auto()


def next_for_volume(volume: Volume, now: datetime) -> VolumeStep:
    # A restore removes the claim's UID, and the phase follows only later.
    if not (volume.is_kept and volume.claim_uid and volume.phase == "Released"):
        return VolumeStep.NONE
    if volume.kept_until is None:
        return VolumeStep.START_CLOCK
    return VolumeStep.GIVE_POLICY_BACK if now >= volume.kept_until else VolumeStep.WAIT


def give_back_patch(volume: Entry[Volume]) -> Json:
    """Build the patch that ends the bin's hold. A policy that someone has set since stays."""
    fields = volume.fields
    return policy_patch(volume, fields.own_policy if fields.is_kept else fields.policy)


def policy_patch(volume: Entry[Volume], policy: str, own_policy: str | None = None) -> Json:
    """Build the guarded patch that sets a policy, and notes or forgets the volume's own."""
    annotations = {OWN_POLICY: own_policy, KEPT_UNTIL: None}
    metadata = {"resourceVersion": volume.resource_version, "annotations": annotations}
    return {"metadata": metadata, "spec": {POLICY: policy}}
