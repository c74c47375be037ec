"""What a person can do to free an object, as a pure function of its explanation."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from holdfast_cli.inspection.holds import USED_BY, Node
from holdfast_component_reconciler.facade import GROUP

#: Their owner replaces them when they are deleted, with the same template.
_REPLACED = {("Pod", "ReplicaSet"), ("Pod", "Job"), ("ReplicaSet", "Deployment")}


@dataclass
class Advice:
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
        holds = [each for each in node.holds if each.present]
        where = "" if node is root else f" on {node.label}"
        advice.foreign += [e.finalizer + where for e in holds if not (e.service or e.contents)]
        advice.overrides += [each.override for each in holds if each.override]
        users = [each for hold in holds for each in hold.holders if each.relation == USED_BY]
        uids = {each.uid for each in users}
        for each in users:
            owner = each.origin.controller
            if each.terminating_since:
                advice.to_await += [f"{each.label} to stop"] * (each.kind == "Pod")
            elif owner and owner.uid in uids:
                continue
            elif owner and (each.kind, owner.kind) in _REPLACED:
                ending = "finish its rollout" if owner.kind == "Deployment" else "go"
                advice.to_await.append(f"{owner.kind} {each.namespace}/{owner.name} to {ending}")
            else:
                to_delete[each.uid] = each
    advice.to_delete = list(to_delete.values())
    advice.to_await = list(dict.fromkeys(advice.to_await))
    advice.overrides = list(dict.fromkeys(advice.overrides))
    return advice


def _stuck(node: Node) -> Iterator[Node]:
    """The node, and all below it that are on their way out and so cannot be deleted again."""
    yield node
    for hold in node.holds:
        for each in hold.holders if hold.present else ():
            if each.terminating_since or each.relation != USED_BY:
                yield from _stuck(each)


def kubectl(verb: str, node: Node, *more: str) -> str:
    where = ["-n", node.namespace] if node.namespace else []
    return shlex.join(["kubectl", verb, f"{node.resource}/{node.name}", *where, *more])


def caution(node: Node) -> str:
    """What else deleting it does, or why that would not last."""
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
