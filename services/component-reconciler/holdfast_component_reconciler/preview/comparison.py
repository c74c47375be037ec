"""Showing a `ChangeSet` as a diff, by server-side dry runs."""

import copy
import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from holdfast_common import ApiError, NotFound
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.errors import Invalid
from holdfast_common.kube.objects import LAST_APPLIED, Json, Resource
from holdfast_component_reconciler.api.inventory import (
    Id,
    Item,
    owner_label,
)
from holdfast_component_reconciler.api.names import DIGEST, OPERATOR, PAUSED
from holdfast_component_reconciler.api.other_tools import FLUX
from holdfast_component_reconciler.apply.errors import describe_refusal, displaced
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.describe.removals import told
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.objects import writes
from holdfast_component_reconciler.plan.changes import ChangeSet, PlannedRemoval, PlannedWrite
from holdfast_component_reconciler.plan.decision import (
    Action,
    applied_body,
    is_paused,
)
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.removal import Verdict, loss_in_words
from holdfast_component_reconciler.redaction.redactor import HIDDEN, Redactor
from holdfast_component_reconciler.render.yaml.documents import as_yaml
from holdfast_component_reconciler.ssa import field_sets, refusals

_NOISE = "managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"
#: The verb of a change that the API server would refuse. Its note says why.
REFUSE = "refuse"
_DEPLOYERS = "kustomize-controller", "helm-controller", "argocd-controller"
_NOT_CONTENT = "f:metadata", "f:status", "f:stringData"
_MARKS = OPERATOR, "holdfast.dev/", f"{FLUX}force"
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


@dataclass(frozen=True)
class ShownChange:
    """One object's change as it is shown, with Secret values masked."""

    verb: str
    id: Id
    note: str
    #: The object is data, or takes data along.
    data: bool
    #: A unified diff.
    diff: tuple[str, ...]
    #: It is more than Holdfast's own marks on an object that is otherwise as it should be.
    material: bool

    @property
    def title(self) -> str:
        return f"{self.verb} {self.id}" + (f": {self.note}" if self.note else "")

    @property
    def lines(self) -> list[str]:
        return [f"# {self.title}", *self.diff]


@dataclass(frozen=True)
class ObjectDiff:
    """One object before and after a change."""

    verb: str
    item: Item
    before: Json | None
    after: Json | None
    note: str = ""
    data: bool = False
    #: The fields that another tool has applied, and that the manifest lacks.
    lacking: tuple[str, ...] = ()

    def secrets(self, known: Redactor) -> set[str]:
        """Collect what the live object shows to be secret, whichever revision it is from."""
        found = Redactor()
        for obj in filter(None, (self.before, self.after)):
            found.add_object(obj)
        if self.before and self.after and self.item.kind != "Secret":
            found.add(displaced(self.after, self.before, known))
        return found.secrets

    def shown(self, redactor: Redactor) -> ShownChange | None:
        before, after = _without_data(_shown(self.before), _shown(self.after))
        old, new = (as_yaml(obj).splitlines() if obj else [] for obj in (before, after))
        name = "/".join(filter(None, (self.item.group, self.item.kind, *self.item.id.key)))
        diff = list(difflib.unified_diff(old, new, f"live/{name}", f"merged/{name}", lineterm=""))
        if self.verb == "change" and not diff and not self.note:
            return None
        # An object's name is no secret: the inventory lists it.
        masked = *diff[:2], *_masked(diff[2:], old, new, redactor)
        material = self.verb != "change" or _unmarked(before) != _unmarked(after)
        lacks = f"the source lacks {join_truncated(self.lacking)}, which another tool has applied"
        note = redactor("; ".join(filter(None, [self.note, lacks * bool(self.lacking)])))
        material |= bool(self.lacking)
        return ShownChange(self.verb, self.item.id, note, self.data, masked, material)


def shown(changes: Sequence[ObjectDiff], redactor: Redactor) -> list[ShownChange]:
    extended = redactor.extended()
    for diff in changes:
        extended.secrets |= diff.secrets(redactor)
    return list(filter(None, (diff.shown(extended) for diff in changes)))


async def compare(
    change_set: ChangeSet, target: Target, *, prune_held: bool, redactor: Redactor
) -> list[ObjectDiff]:
    """Add to each entry what its object would look like before and after."""
    written = await gather_limited(
        change_set.writes, lambda write: _written(write, target, redactor)
    )
    removed = await gather_limited(
        change_set.removals, lambda going: _removed(going, target, prune_held)
    )
    return [change for change in (*written, *removed) if change]


async def _written(write: PlannedWrite, target: Target, redactor: Redactor) -> ObjectDiff | None:
    manifest, resource, live, action, loss = write
    item = manifest.item
    if resource is None:
        return ObjectDiff(
            "create", item, None, manifest.body, "unchecked, since its kind is not served yet"
        )
    if live and action is Action.PAUSE:
        return await _paused(manifest, live, resource, target)
    if action in (Action.RECREATE, Action.AWAIT_DELETION, Action.UNPROTECT):
        note = "unchecked, and shown without defaults" + (
            f"; {loss_in_words(loss)}" if loss else ""
        )
        return ObjectDiff("recreate", item, live, manifest.body, note, bool(loss))
    if action not in (Action.CREATE, Action.APPLY, Action.REPLACE):
        return None
    try:
        return await _dry_run(manifest, live, action, resource, target)
    except NotFound:
        return ObjectDiff(
            "create", item, None, manifest.body, "unchecked, since its namespace does not exist"
        )
    except ApiError as error:
        why = describe_refusal(error, manifest, live, redactor)
        return ObjectDiff(REFUSE, item, None, None, f"{item.id} ({manifest.origin}): {why}")


async def _paused(
    manifest: Manifest, live: Json, resource: Resource, target: Target
) -> ObjectDiff | None:
    """Work out what would change once the object is no longer paused."""
    if is_paused(manifest.body):
        return None
    note = f"only once {PAUSED} is removed from it"
    try:
        change = await _dry_run(manifest, live, Action.APPLY, resource, target)
    except ApiError:
        change = ObjectDiff("change", manifest.item, live, manifest.body)
    return replace(change, note=note) if _shown(change.before) != _shown(change.after) else None


async def _dry_run(
    manifest: Manifest, live: Json | None, action: Action, resource: Resource, target: Target
) -> ObjectDiff:
    item, client = manifest.item, target.client
    if live is None:
        return ObjectDiff(
            "create", item, None, await writes.create(client, resource, manifest, dry_run=True)
        )
    if action is Action.REPLACE:
        after = await writes.replace(client, resource, manifest, live, dry_run=True)
        return ObjectDiff("change", item, live, after)
    body = applied_body(manifest, live)
    try:
        after = await writes.server_side_apply(client, resource, body, dry_run=True)
    except Invalid as error:
        if refusals.is_about_immutability(error) or not writes.unblocked(manifest, live, error):
            raise
        return ObjectDiff("change", item, live, body, "unchecked, and shown without defaults")
    # A dry run cannot move fields between managers first, as the service does.
    taken = writes.with_fields_taken(manifest, live)
    dropped = field_sets.absent_from(field_sets.ours(taken), body)
    held = {
        path
        for entry in field_sets.entries(after)
        for path in field_sets.leaves(entry.get("fieldsV1") or {}, "")
    }
    added = [
        leaf.lstrip(".")
        for leaf in field_sets.leaves(dropped, "")
        if leaf in held and taken is not live
    ]
    note = f"also gives up what kubectl or helm added: {join_truncated(added)}" if added else ""
    lacking = () if owner_label(live) else tuple(_applied_by_others(live, manifest.body))
    return ObjectDiff("change", item, live, after, note, lacking=lacking)


def _applied_by_others(live: Json, body: Json) -> Iterator[str]:
    """Yield the fields beside metadata that Flux or Argo CD has applied, and the body lacks."""
    for entry in field_sets.entries(live):
        if entry.get("manager") in _DEPLOYERS and entry.get("operation") == "Apply":
            fields = {
                k: v for k, v in (entry.get("fieldsV1") or {}).items() if k not in _NOT_CONTENT
            }
            for leaf in field_sets.leaves(field_sets.absent_from(fields, body), ""):
                yield leaf.lstrip(".")


def _unmarked(obj: Json | None) -> Json | None:
    """Return an object without the labels, annotations and finalizer that Holdfast adds."""
    if obj is None:
        return None
    metadata = dict(obj["metadata"])
    for field in ("labels", "annotations"):
        metadata[field] = {
            k: v for k, v in metadata.get(field, {}).items() if not k.startswith(_MARKS)
        }
    metadata["finalizers"] = [name for name in metadata.get("finalizers", ()) if name != OPERATOR]
    return obj | {"metadata": metadata}


async def _removed(outcome: PlannedRemoval, target: Target, held: bool) -> ObjectDiff | None:
    item, removal = outcome.item, outcome.removal
    if removal.verdict is Verdict.RETAIN and item.retained and not outcome.within:
        return None
    verb, note = told(outcome, held=held and not item.kept)
    live = None
    if verb == "prune" and not outcome.within:
        resource = await target.mapper.locate(item.api_version, item.kind)
        live = await target.client.find(resource, item.id.key) if resource else None
    return ObjectDiff(verb, item, live, None, note, bool(removal.loss) or verb == "retain")


def _shown(obj: Json | None) -> Json | None:
    if obj is None:
        return None
    shown = copy.deepcopy({name: value for name, value in obj.items() if name != "status"})
    for name in _NOISE:
        shown["metadata"].pop(name, None)
    for name in (DIGEST, LAST_APPLIED):
        shown["metadata"].get("annotations", {}).pop(name, None)
    return shown


def _without_data(before: Json | None, after: Json | None) -> tuple[Json | None, Json | None]:
    if (before or after or {}).get("kind") == "Secret":
        old, new = (dict((obj or {}).get("data") or {}) for obj in (before, after))
        for obj, own, other, label in ((before, old, new, "before"), (after, new, old, "after")):
            if obj and own:
                obj["data"] = {
                    key: HIDDEN if other.get(key, value) == value else f"{HIDDEN} ({label})"
                    for key, value in own.items()
                }
    return before, after


def _masked(hunks: list[str], old: list[str], new: list[str], redactor: Redactor) -> Iterator[str]:
    """Mask a diff's lines. Each side is masked whole, as a hunk may cut a multi-line value."""
    before, after = (redactor.in_full("\n".join(side)).split("\n") for side in (old, new))
    in_old = in_new = 0
    for line in hunks:
        if header := _HUNK.match(line):
            in_old, in_new = (int(group) - 1 for group in header.groups())
            yield line
        else:
            yield line[0] + (after[in_new] if line[0] == "+" else before[in_old])
            in_old, in_new = in_old + (line[0] != "+"), in_new + (line[0] != "-")
