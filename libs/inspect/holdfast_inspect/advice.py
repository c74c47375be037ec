"""What a person can do to free an object, as a pure function of its explanation."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from holdfast_component_reconciler.facade import GROUP
from holdfast_inspect.holds import USED_BY, Node

#: Their owner replaces them when they are deleted, with the same template.
_REPLACED = {("Pod", "ReplicaSet"), ("Pod", "Job"), ("ReplicaSet", "Deployment")}


@dataclass
class Advice:
    """The steps that would free an object."""

    to_delete: list[Node] = field(default_factory=list)
    #: What has to end by itself.
    to_await: list[str] = field(default_factory=list)
    #: Finalizers that are not Holdfast's.
    foreign: list[str] = field(default_factory=list)
    #: Commands with their warnings.
    overrides: list[tuple[str, str]] = field(default_factory=list)


def advise(root: Node) -> Advice:
    advice, to_delete = Advice(), dict[str, Node]()
    for node in _stuck(root):
        holds = [hold for hold in node.holds if hold.present]
        where = "" if node is root else f" on {node.label}"
        advice.foreign += [
            hold.finalizer + where for hold in holds if not (hold.service or hold.contents)
        ]
        advice.overrides += [hold.override for hold in holds if hold.override]
        users = [holder for hold in holds for holder in hold.holders if holder.relation == USED_BY]
        uids = {referrer.uid for referrer in users}
        for user in users:
            owner = user.origin.controller
            if user.terminating_since:
                advice.to_await += [f"{user.label} to stop"] * (user.kind == "Pod")
            elif owner and owner.uid in uids:
                continue
            elif owner and (user.kind, owner.kind) in _REPLACED:
                ending = "finish its rollout" if owner.kind == "Deployment" else "go"
                advice.to_await.append(f"{owner.kind} {user.namespace}/{owner.name} to {ending}")
            else:
                to_delete[user.uid] = user
    advice.to_delete = list(to_delete.values())
    advice.to_await = list(dict.fromkeys(advice.to_await))
    flags = "".join(f" {shlex.quote(flag)}" for flag in root.cluster_flags)
    advice.overrides = [(command + flags, why) for command, why in dict.fromkeys(advice.overrides)]
    return advice


def _stuck(node: Node) -> Iterator[Node]:
    """Yield the node, and all below it that are on their way out and cannot be deleted again."""
    yield node
    for hold in node.holds:
        for holder in hold.holders if hold.present else ():
            if holder.terminating_since or holder.relation != USED_BY:
                yield from _stuck(holder)


def kubectl(verb: str, node: Node, *more: str) -> str:
    where = ["-n", node.namespace] if node.namespace else []
    return shlex.join(["kubectl", verb, f"{node.resource}/{node.name}", *where, *more])


def caution(node: Node) -> str:
    """Say what else deleting the object does, or why that would not last."""
    notes = []
    if node.resource == f"components.{GROUP}":
        notes.append("this deletes what it deployed, except data")
    elif node.kind in ("PersistentVolume", "PersistentVolumeClaim"):
        notes.append("this may destroy the volume's data")
    if node.origin.component:
        notes.append(f"Component {node.origin.component} would deploy it again: change its source")
    elif (owner := node.origin.controller) and node.kind != "Pod":
        notes.append(f"{owner.kind} {owner.name} may make it again")
    elif owner and owner.kind == "StatefulSet":
        notes.append(f"if StatefulSet {owner.name} has a partition above it, lower that instead")
    return "; ".join(notes)
