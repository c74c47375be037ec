"""What a reconcile would change, by the service's own decisions and server-side dry runs."""

import copy
import difflib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from holdfast_common import ApiError, NotFound
from holdfast_common.concurrency import each_of
from holdfast_common.kube.errors import Invalid
from holdfast_common.kube.objects import LAST_APPLIED, Json, Resource
from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.inventory import (
    Item,
)
from holdfast_component_reconciler.api.names import DIGEST
from holdfast_component_reconciler.api.redaction import HIDDEN, Redactor
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import field_sets, refusals, writes
from holdfast_component_reconciler.apply.adoption import require_adoptable
from holdfast_component_reconciler.apply.complaints import complaint, displaced
from holdfast_component_reconciler.apply.decision import (
    Action,
    applied_body,
    decide,
    unless_data,
)
from holdfast_component_reconciler.apply.inspector import Inspector
from holdfast_component_reconciler.apply.manifests import Manifest
from holdfast_component_reconciler.apply.outlook import Outcome, Outlook, is_newly_obsolete
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.plan.removal import Occasion, Verdict
from holdfast_component_reconciler.preview.removals import told
from holdfast_component_reconciler.render.documents import as_yaml

_NOISE = "managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


@dataclass(frozen=True)
class Change:
    verb: str
    item: Item
    before: Json | None
    after: Json | None
    note: str = ""

    def secrets(self, known: Redactor) -> set[str]:
        """What the live object shows to be secret, whichever revision it is from."""
        found = Redactor()
        for each in filter(None, (self.before, self.after)):
            found.add_object(each)
        if self.before and self.after and self.item.kind != "Secret":
            found.add(displaced(self.after, self.before, known))
        return found.secrets

    def lines(self, redactor: Redactor) -> list[str]:
        before, after = _without_data(_shown(self.before), _shown(self.after))
        old, new = (as_yaml(each).splitlines() if each else [] for each in (before, after))
        name = "/".join(filter(None, (self.item.group, self.item.kind, *self.item.id.key)))
        diff = list(difflib.unified_diff(old, new, f"live/{name}", f"merged/{name}", lineterm=""))
        if self.verb == "change" and not diff and not self.note:
            return []
        # An object's name is no secret: the inventory lists it.
        title = f"# {self.verb} {self.item.id}" + (f": {redactor(self.note)}" if self.note else "")
        return [title, *diff[:2], *_masked(diff[2:], old, new, redactor)]


def lines_of(changes: Sequence[Change], redactor: Redactor) -> list[str]:
    extended = redactor.extended()
    for each in changes:
        extended.secrets |= each.secrets(redactor)
    return [line for each in changes for line in each.lines(extended)]


async def compare(
    plan: Plan,
    component: Component,
    inspector_for: Callable[[Occasion], Awaitable[Inspector]],
    outlook: Outlook,
    *,
    prune_held: bool,
    approving: bool,
    redactor: Redactor,
) -> list[Change]:
    """With `approving`, the data is shown as pruned that an approval of the plan would delete."""
    recreating = await inspector_for(Occasion.RECREATE)
    applied = await each_of(
        plan.manifests, lambda each: _applied(each, component, recreating, approving, redactor)
    )
    outcomes = []
    if plan.inventory.obsolete:
        outcomes = await outlook.of(
            await inspector_for(Occasion.PRUNE),
            agrees=lambda item: approving and is_newly_obsolete(item),
        )
    removed = await each_of(outcomes, lambda each: _removed(each, recreating.target, prune_held))
    return [each for each in (*applied, *removed) if each]


async def _applied(
    manifest: Manifest,
    component: Component,
    inspector: Inspector,
    approving: bool,
    redactor: Redactor,
) -> Change | None:
    item, owner, target = manifest.item, inspector.owner, inspector.target
    if item.purged:
        return None
    resource = await target.mapper.find(item.api_version, item.kind)
    if resource is None:
        return Change(
            "create", item, None, manifest.body, "unchecked, since its kind is not served yet"
        )
    live = await target.client.find(resource, item.id.key)
    if live and "deletionTimestamp" not in live["metadata"]:
        await require_adoptable(manifest, live, component, owner, inspector.peers)
    decision, loss = decide(manifest, live, owner, reapply=False), ""
    if live and decision.action is Action.RECREATE:
        removal = await inspector.decide(item, live)
        loss = removal.why if removal.verdict is Verdict.RETAIN else removal.loss
        decision = decision if approving else unless_data(decision, removal)
    if (action := decision.action) in (Action.RECREATE, Action.AWAIT_DELETION):
        note = "unchecked, and shown without defaults" + (f"; data is lost: {loss}" if loss else "")
        return Change("recreate", item, live, manifest.body, note)
    if action not in (Action.CREATE, Action.APPLY, Action.REPLACE):
        return None
    try:
        return await _dry_run(manifest, live, action, resource, target)
    except NotFound:
        return Change(
            "create", item, None, manifest.body, "unchecked, since its namespace does not exist"
        )
    except ApiError as error:
        why = complaint(error, manifest, live, redactor)
        raise ComponentError(f"{item.id} ({manifest.origin}): {why}") from None


async def _dry_run(
    manifest: Manifest, live: Json | None, action: Action, resource: Resource, target: Target
) -> Change:
    item, client = manifest.item, target.client
    if live is None:
        return Change(
            "create", item, None, await writes.create(client, resource, manifest, dry_run=True)
        )
    if action is Action.REPLACE:
        after = await writes.replace(client, resource, manifest, live, dry_run=True)
        return Change("change", item, live, after)
    body = applied_body(manifest, live)
    try:
        after = await writes.server_side_apply(client, resource, body, dry_run=True)
    except Invalid as error:
        if refusals.is_about_immutability(error) or not writes.unblocked(manifest, live, error):
            raise
        return Change("change", item, live, body, "unchecked, and shown without defaults")
    # A dry run cannot move fields between managers first, as the service does.
    taken = writes.with_fields_taken(manifest, live)
    dropped = field_sets.absent_from(field_sets.ours(taken), body)
    held = {
        path
        for e in field_sets.entries(after)
        for path in field_sets.leaves(e.get("fieldsV1") or {}, "")
    }
    added = [
        each.lstrip(".")
        for each in field_sets.leaves(dropped, "")
        if each in held and taken is not live
    ]
    note = f"also gives up what kubectl or helm added: {some_of(added)}" if added else ""
    return Change("change", item, live, after, note)


async def _removed(outcome: Outcome, target: Target, held: bool) -> Change | None:
    item, removal = outcome.item, outcome.removal
    if removal.verdict is Verdict.RETAIN and item.retained and not outcome.within:
        return None
    verb, note = told(outcome, held=held and not item.kept)
    live = None
    if verb == "prune" and not outcome.within:
        resource = await target.mapper.locate(item.api_version, item.kind)
        live = await target.client.find(resource, item.id.key) if resource else None
    return Change(verb, item, live, None, note)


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
        old, new = (dict((each or {}).get("data") or {}) for each in (before, after))
        for obj, own, other, label in ((before, old, new, "before"), (after, new, old, "after")):
            if obj and own:
                obj["data"] = {
                    key: HIDDEN if other.get(key, value) == value else f"{HIDDEN} ({label})"
                    for key, value in own.items()
                }
    return before, after


def _masked(hunks: list[str], old: list[str], new: list[str], redactor: Redactor) -> Iterator[str]:
    """Each side is masked whole, since a hunk may cut a value that has several lines."""
    before, after = (redactor.in_full("\n".join(each)).split("\n") for each in (old, new))
    in_old = in_new = 0
    for line in hunks:
        if header := _HUNK.match(line):
            in_old, in_new = (int(each) - 1 for each in header.groups())
            yield line
        else:
            yield line[0] + (after[in_new] if line[0] == "+" else before[in_old])
            in_old, in_new = in_old + (line[0] != "+"), in_new + (line[0] != "-")
