"""What a restore does about each object, decided by pure functions."""

import enum
from dataclasses import dataclass, replace

from holdfast_common.kube.objects import (
    CLAIMS,
    VOLUMES,
    Json,
    Key,
    Resource,
    annotations_of,
    key_of,
)
from holdfast_recycle_bin.names import RESTORED_FROM
from holdfast_recycle_bin.noise import is_pristine
from holdfast_recycle_bin.restore.bodies import has_finished
from holdfast_recycle_bin.volumes import RETAIN, volume_of

#: The field manager of an object that has been created, but not finished yet.
CREATOR = "holdfast-restore"
ALREADY_BACK = "an earlier run has restored it"
READ_WHOLE = CLAIMS.kind, VOLUMES.kind, "ServiceAccount", "Secret"
_PASSWORD_TYPES = "Opaque", "kubernetes.io/basic-auth"


class Action(enum.Enum):
    """What happens to one object. Each value is what a plan calls it."""

    CREATE = "create"
    #: An earlier run has created it. Its owners and field managers may still be missing.
    FINISH = "finish"
    #: Kubernetes has made the default ServiceAccount anew, and it gets its settings back.
    FILL_IN = "fill in"
    #: Another object has its name, and is not touched.
    LEAVE = "leave"
    #: It is not meant to come back.
    SKIP = "skip"
    #: It cannot come back now, but may once the cause is removed.
    BLOCKED = "blocked"
    LOST = "lost"


@dataclass(frozen=True)
class Step:
    """One object of a restore."""

    resource: Resource
    key: Key
    uid: str
    #: Its last whole state; empty if that is damaged. It holds a Secret's values.
    state: Json
    action: Action = Action.CREATE
    #: Why it is not created, or what differs from before.
    note: str = ""
    #: The ID of the deletion that it is from.
    deletion: str = ""

    def __repr__(self) -> str:
        return f"<{self.action.value} {self.label}>"

    @property
    def label(self) -> str:
        return f"{self.resource.kind} {self.key}"

    @property
    def is_restored(self) -> bool:
        return self.action in (Action.CREATE, Action.FINISH, Action.FILL_IN)

    @property
    def has_failed(self) -> bool:
        return self.action in (Action.BLOCKED, Action.LOST)

    @property
    def volume_name(self) -> str:
        """The volume that a claim was bound to."""
        is_claim = self.resource.group_kind == CLAIMS.group_kind and self.state
        return str(self.state["spec"].get("volumeName", "")) if is_claim else ""

    def becoming(self, action: Action, note: str = "") -> "Step":
        return replace(self, action=action, note=note)


def decide(step: Step, live: Json | None) -> Step:
    """Decide by what has the object's name now. `live` is whole for the kinds `READ_WHOLE`."""
    if live and "deletionTimestamp" in live["metadata"]:
        return step.becoming(Action.BLOCKED, "it is still being deleted; try again once it is gone")
    if live and annotations_of(live).get(RESTORED_FROM) == step.uid:
        return step.becoming(Action.FINISH)
    is_default = (step.resource.group_kind, step.key.name) == ("ServiceAccount", "default")
    if live and is_default and is_pristine(live):
        return step.becoming(Action.FILL_IN)
    if live:
        return step.becoming(Action.LEAVE, "another one has its name, and is left alone")
    if has_finished(step.resource, step.state):
        return step.becoming(Action.SKIP, "it had finished, and would run again")
    if step.resource.group_kind == VOLUMES.group_kind and volume_of(step.state).policy != RETAIN:
        return step.becoming(Action.LOST, "its reclaim policy has let its storage be deleted")
    return step


def decide_claim(step: Step, live: Json | None, volume: Json | None) -> Step:
    """Go on from `decide` for a claim, which is restored only with the volume that it had."""
    name = step.volume_name
    if step.action is Action.LEAVE and live and live["spec"].get("volumeName") != name:
        fate = why_unusable(step, volume) or (
            f"delete that claim and add --id {step.deletion}, and its volume {name} comes back"
        )
        return step.becoming(Action.BLOCKED, f"a new claim has its name, but not its data; {fate}")
    if step.action is Action.CREATE and (why := why_unusable(step, volume)):
        return step.becoming(Action.LOST, f"{why}, so a claim of its name would start empty")
    return step


def decide_secret(step: Step, live: Json | None, *, beside_data: bool) -> Step:
    """Go on from `decide` for a Secret. An old volume may open only with the old password."""
    if step.action is not Action.LEAVE or not live or live.get("data") == step.state.get("data"):
        return step
    why = f"another one has its name, with other content; delete that and add --id {step.deletion}"
    if beside_data and step.state.get("type") in _PASSWORD_TYPES:
        return step.becoming(Action.BLOCKED, f"{why}, since the old volumes may need the old one")
    return step.becoming(Action.LEAVE, f"{why} to get the old one")


def why_unusable(claim: Step, volume: Json | None) -> str:
    """Say why the claim cannot have its data back, or "" if it can."""
    name = claim.volume_name
    if volume is None:
        return f"its volume {name} is gone"
    fields = volume_of(volume)
    if fields.claim != claim.key or fields.claim_uid not in ("", claim.uid):
        return f"its volume {name} is no longer reserved for it"
    if "deletionTimestamp" in volume["metadata"] or (fields.claim_uid and fields.policy != RETAIN):
        return f"its volume {name} is being deleted"
    return ""


def step_of(resource: Resource, state: Json) -> Step:
    return Step(resource, key_of(state), state["metadata"]["uid"], state)
