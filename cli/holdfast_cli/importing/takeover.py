"""Moving running applications from the other tool to Components, without touching their objects.

The Component is created first, suspended, and is resumed last. A run that is cut off at any point
is therefore finished by the next one.
"""

import base64
import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from holdfast_cli.components import new_request
from holdfast_cli.importing.tools import Tool, parent_of
from holdfast_cli.importing.translation import Estate, Translation, place_of
from holdfast_common import Key, KubeError, NotFound
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import AlreadyExists
from holdfast_common.kube.objects import SECRETS, Json, Resource, annotations_of, key_of
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_common.kube.reviews import Right
from holdfast_component_reconciler.engine_facade import Previewer
from holdfast_component_reconciler.facade import (
    GROUP,
    STORED_FOR,
    STORES,
    TAKEN_OVER,
    TAKEN_OVER_CONTENT,
    ComponentError,
    Id,
    Owner,
    Retriable,
    as_yaml,
    checked_digest,
    join_truncated,
)

#: Marks a Component that is suspended only until the other tool's object is gone.
UNFINISHED = "holdfast.dev/unfinished-take-over"
_MANAGER = "holdfast"
_TOOLS_FINALIZERS = "finalizers.fluxcd.io", "finalizer.argocd.argoproj.io"
_MOST_DIFF_LINES = 60


@dataclass
class Move:
    """The take-over of one object."""

    #: The other tool's object, in words.
    origin: str
    key: Key
    #: None if an earlier run has deleted that object already.
    translation: Translation | None = None
    #: Why it cannot be done. Each may have several lines.
    refusals: list[str] = field(default_factory=list)
    #: How many objects it has.
    size: int = 0
    #: The digest of the render that was compared.
    content: str = ""
    #: The Component stays suspended, as the object was.
    stays_suspended: bool = False

    @property
    def copy(self) -> Key:
        """The Secret that keeps the other tool's object."""
        digest = hashlib.sha256(self.origin.encode()).hexdigest()[:6]
        return self.key._replace(name=f"{self.key.name[:200]}.taken-over-{digest}")

    @property
    def steps(self) -> list[str]:
        resume = f"resume Component {self.key}"
        if self.stays_suspended:
            resume = f"leave Component {self.key} suspended, as {self.origin} was"
        if not self.translation:
            return [resume]
        return [
            f"keep a copy of {self.origin} in Secret {self.copy}",
            f"create Component {self.key}, suspended",
            f"stop {self.origin}, and delete it, without pruning; its {self.size} objects stay",
            resume,
        ]


@dataclass(frozen=True)
class TakeOver:
    """Checks and carries out moves in one cluster."""

    tool: Tool
    client: Client
    components: Resource
    #: The tool's resources, by kind.
    resources: dict[str, Resource]

    def rights(self, moves: Sequence[Move]) -> list[Right]:
        rights = list[Right]()
        for move in moves:
            home = move.key.namespace
            rights += (Right(verb, self.components, home) for verb in ("create", "patch"))
            if move.translation:
                theirs = self.resources[move.translation.place.kind]
                rights += (Right(verb, theirs, home) for verb in ("patch", "delete"))
                rights += (Right(verb, SECRETS, home) for verb in ("create", "patch"))
        return list(dict.fromkeys(rights))

    async def check(
        self, translation: Translation, estate: Estate, previewer: Previewer, *, terse: bool
    ) -> Move:
        """Find all that speaks against a move. It only reads. If `terse`, it quotes no object."""
        move = Move(str(translation.place), translation.key, translation, list(translation.left))
        move.refusals += await self._obstacles(translation, estate)
        if existing := await self.client.find(self.components, move.key):
            if annotations_of(existing).get(TAKEN_OVER) != move.origin:
                move.refusals.append(f"another Component has the name {move.key}")
            elif UNFINISHED not in annotations_of(existing):
                move.refusals.append(f"it was made again after Component {move.key} took it over")
            move.stays_suspended = annotations_of(existing).get(UNFINISHED) == "stay"
        else:
            move.stays_suspended = bool(translation.spec.get("suspend"))
            stored = self.client.items(
                SECRETS, Selection(move.key.namespace, STORES, metadata_only=True)
            )
            if move.key.name in [annotations_of(secret).get(STORED_FOR) async for secret in stored]:
                command = f"holdfast prune {move.key.name} -n {move.key.namespace}"
                move.refusals.append(f"an earlier Component has left its revisions; run: {command}")
        if move.refusals:
            return move
        try:
            diff = await previewer.diff(existing or _component_of(move))
            rendered = diff.side.objects
        except (ComponentError, Retriable, KubeError) as error:
            move.refusals.append(str(error))
            return move
        move.refusals += filter(None, [diff.refused, *diff.contested.values()])
        if nested := [id_ for id_, obj in rendered.items() if self._is_deployer(obj)]:
            move.refusals.append(
                f"its source still has {join_truncated(nested)}; replace them in git with "
                "their Components, after taking over those that are not this object itself"
            )
        itself = GROUP, "Component", *move.key
        changes = [change for change in diff.changes if change.material and change.id != itself]
        if lines := [line for change in changes for line in change.lines[: 1 if terse else None]]:
            more = [f"and {len(lines) - _MOST_DIFF_LINES} more lines"] * (
                len(lines) > _MOST_DIFF_LINES
            )
            told = "our render differs from the live objects:", *lines[:_MOST_DIFF_LINES], *more
            move.refusals.append("\n".join(told))
        names = {(id_.group, id_.kind, id_.name) for id_ in rendered}
        lacking = [
            id_
            for id_ in _inventory_of(translation.obj)
            if (id_.group, id_.kind, id_.name) not in names
            if (id_.kind, id_.key) != translation.place and not self._is_gone(id_, estate)
        ]
        if lacking:
            move.refusals.append(
                f"it has deployed {join_truncated(lacking)}, which our render lacks"
            )
        move.size, move.content = len(rendered), checked_digest(diff.side.content)
        return move

    def _is_deployer(self, obj: Json) -> bool:
        return obj["kind"] in self.tool.kinds and self.tool.is_own(obj)

    def _is_gone(self, id_: Id, estate: Estate) -> bool:
        """Tell whether it is one of the tool's own objects, which a Component has replaced."""
        resource = self.resources.get(id_.kind)
        is_theirs = resource and resource.group == id_.group
        return bool(
            is_theirs
            and (id_.kind not in self.tool.kinds or (id_.kind, id_.key) not in estate.objects)
        )

    async def _obstacles(self, translation: Translation, estate: Estate) -> list[str]:
        obj, found = translation.obj, []
        if "deletionTimestamp" in obj["metadata"]:
            found.append("it is being deleted")
        if obj.get("operation"):
            found.append("a sync is running; wait until it has ended")
        if owners := obj["metadata"].get("ownerReferences"):
            owner = f"{owners[0]['kind']} {owners[0]['name']}"
            found.append(f"{owner} would make it again; delete that with --cascade=orphan first")
        if (parent := parent_of(obj, estate)) and not _is_stopped(parent):
            found.append(
                f"{place_of(parent)} would make it again, or prune it; first suspend that, or "
                "turn its automated sync off"
            )
        if ours := Owner.named_by(obj):
            deployer = await self.client.find(self.components, ours.key)
            if deployer and not deployer["spec"].get("suspend"):
                found.append(f"Component {ours.key} would make it again; first suspend that")
        return found

    async def carry_out(self, move: Move) -> Json:
        """Do the move's steps, and return the Component. Raises KubeError."""
        if translation := move.translation:
            if not await self.client.find(self.components, move.key):  # or it is stopped already
                data = {
                    "object.yaml": base64.b64encode(
                        as_yaml(_as_written(translation.obj)).encode()
                    ).decode()
                }
                copy = {
                    "apiVersion": "v1",
                    "kind": "Secret",
                    "metadata": move.copy._asdict(),
                    "data": data,
                }
                await self.client.apply(SECRETS, copy, field_manager=_MANAGER)
            component = _component_of(move)
            resume = "stay" if move.stays_suspended else "resume"
            component["metadata"]["annotations"][TAKEN_OVER_CONTENT] = move.content
            component["spec"]["suspend"] = True
            component["metadata"]["annotations"][UNFINISHED] = resume
            with contextlib.suppress(AlreadyExists):
                # One that an earlier run has made stays: that run saw the object before its stop.
                await self.client.create(self.components, component, field_manager=_MANAGER)
        live = await self.client.get(self.components, move.key)
        if annotations_of(live).get(TAKEN_OVER) != move.origin:
            raise KubeError(f"another Component has taken the name {move.key}")
        if translation:
            await self._detach(translation.obj)
        spec = {"suspend": None} if annotations_of(live).get(UNFINISHED) == "resume" else {}
        # Without a request, the service might take an earlier poll's commit, and so go back.
        patch = {"metadata": {"annotations": {UNFINISHED: None} | new_request()}, "spec": spec}
        return await self.client.merge_patch(
            self.components, move.key, patch, field_manager=_MANAGER
        )

    async def _detach(self, obj: Json) -> None:
        """Stop the object and delete it, each write guarded by what was read."""
        resource, key, uid = self.resources[obj["kind"]], key_of(obj), obj["metadata"]["uid"]
        stop = (
            {"syncPolicy": {"automated": None}}
            if obj["kind"] == "Application"
            else {"suspend": True}
        )

        async def attempt() -> None:
            metadata = (await self.client.get(resource, key))["metadata"]
            if metadata["uid"] != uid:
                raise KubeError(f"{place_of(obj)} has been made again")
            others = [
                name
                for name in metadata.get("finalizers", ())
                if not any(part in name for part in _TOOLS_FINALIZERS)
            ]
            guarded = {"resourceVersion": metadata["resourceVersion"], "finalizers": others}
            stored = await self.client.merge_patch(
                resource, key, {"metadata": guarded, "spec": stop}
            )
            if not _is_stopped(stored) or stored["metadata"].get("finalizers", []) != others:
                raise KubeError(f"{place_of(obj)} could not be stopped, so it is not deleted")
            version = stored["metadata"]["resourceVersion"]
            await self.client.delete(resource, key, uid=uid, resource_version=version)

        with contextlib.suppress(NotFound):
            await retry_on_conflict(attempt)


def refuse_unmet_dependencies(moves: Sequence[Move], estate: Estate) -> None:
    """Refuse the moves whose Components would wait for one that is not going to exist."""
    coming: set[Key] = set()
    while coming != (now := {move.key for move in moves if not move.refusals}):
        coming = now
        for move in moves:
            listed = move.translation.spec.get("dependencies", ()) if move.translation else ()
            needs = {Key(d.get("namespace", move.key.namespace), d["name"]) for d in listed}
            if not move.refusals and (missing := sorted(needs - coming - estate.components.keys())):
                move.refusals.append(f"it depends on {join_truncated(missing)}; take that over too")


def _component_of(move: Move) -> Json:
    component = (move.translation.component if move.translation else None) or {}
    annotations = annotations_of(component) | {TAKEN_OVER: move.origin}
    return component | {"metadata": component["metadata"] | {"annotations": annotations}}


def _is_stopped(obj: Json) -> bool:
    if obj["kind"] != "Application":
        return bool(obj["spec"].get("suspend"))
    automated = (obj["spec"].get("syncPolicy") or {}).get("automated")
    return automated is None or automated.get("enabled") is False


def _inventory_of(obj: Json) -> Iterator[Id]:
    """Yield what the other tool's status says that it has deployed, but for hooks."""
    status = obj.get("status") or {}
    for entry in (status.get("inventory") or {}).get("entries") or ():
        # Flux writes the colons of a role's name as two underscores.
        if found := re.fullmatch(r"([^_]*)_(.*)_([^_]*)_([^_]*)", entry["id"]):
            yield Id(found[3], found[4], found[1], found[2].replace("__", ":"))
    for entry in status.get("resources") or ():
        if not entry.get("hook") and not entry.get("requiresPruning"):
            yield Id(
                entry.get("group", ""), entry["kind"], entry.get("namespace", ""), entry["name"]
            )


def _as_written(obj: Json) -> Json:
    kept = "name", "namespace", "labels", "annotations", "finalizers"
    metadata = {name: value for name, value in obj["metadata"].items() if name in kept}
    return {name: obj[name] for name in ("apiVersion", "kind")} | {
        "metadata": metadata,
        "spec": obj["spec"],
    }
