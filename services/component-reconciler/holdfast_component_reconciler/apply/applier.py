"""Making one dependent what its manifest says: read it, decide, write it, and assess its health."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

from holdfast_common import ApiError, Conflict
from holdfast_common.kube.client import Selection
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import AlreadyExists, Forbidden, NotServed
from holdfast_common.kube.objects import CLAIMS, Json, Resource, annotations_of, key_of
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_common.protection.rules import FINALIZER_PREFIX, UNPROTECTED
from holdfast_component_reconciler.api.inventory import (
    CHILDREN,
    CLAIM,
    COMPLETED,
    COMPONENT,
    READY,
    RUNS,
    SCHEDULED,
    STATEFUL_SET,
    Id,
    Inventory,
    Item,
    Owner,
    is_left_behind,
    owner_label,
)
from holdfast_component_reconciler.api.names import APPROVE, DIGEST, LEFT_BEHIND
from holdfast_component_reconciler.api.result import NOTHING, Child, Findings
from holdfast_component_reconciler.api.status import UID_END
from holdfast_component_reconciler.apply.adoption import Adopter, Observed, may_write
from holdfast_component_reconciler.apply.errors import describe_refusal
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.health.kstatus import (
    MISSING,
    TERMINATING,
    Health,
    assess,
    has_ended,
)
from holdfast_component_reconciler.objects import writes
from holdfast_component_reconciler.objects.client import ObjectClient
from holdfast_component_reconciler.plan import jobs
from holdfast_component_reconciler.plan.data import claim_stems, stem_of
from holdfast_component_reconciler.plan.decision import (
    Action,
    Decision,
    decide,
    pause_of,
    reapply_in,
    unless_data,
)
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.removal import Verdict
from holdfast_component_reconciler.prune.inspector import Inspector
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.watch.dependents import Seen
from holdfast_component_reconciler.watch.drift_backoff import DriftBackoff

_DISCARDED = Health("Failed", "it failed and was removed; any edit of the Component runs it again")
_PROTECTED = Health(
    TERMINATING.status,
    f"{TERMINATING.why}, and a ProtectionRule holds it while it is in use; "
    f"to have it made anew, annotate it with {UNPROTECTED}=true",
)
_POLL = Findings(poll=True)
_RESTORE_TIME = 30.0
_AWAITS_RESTORE = Health(
    "InProgress", "a restore may still bring it back, so it is not made anew yet"
)

Synced = tuple[Item, Findings]


def with_health(item: Item, health: Health, findings: Findings = NOTHING) -> Synced:
    told = (f"{item.id}: {health.why}",) if health.why else ()
    if health.ready:
        item = item.changed(
            status=health.status, phase=item.phase if item.phase == SCHEDULED else READY
        )
        return item, dataclasses.replace(
            findings, notes=(*findings.notes, *told)
        ) if told else findings
    if item.id.type in CHILDREN and item.phase != SCHEDULED:
        has_failed = health.status == "Failed"
        child = Child(
            item.id, f"{item.id}: {health.why}", has_failed, health.parked, health.unrendered
        )
        return item.changed(status=health.status), dataclasses.replace(findings, children=(child,))
    if health.awaits_consumer:
        return item.changed(status=health.status), dataclasses.replace(findings, pending=told)
    if health.retry_after:
        findings = dataclasses.replace(findings, due=min(findings.due, health.retry_after))
    if health.explained:
        findings = dataclasses.replace(findings, explained=told)
    failed = told if health.status == "Failed" else ()
    findings = dataclasses.replace(
        findings, waiting=told, unhealthy=failed, starting=health.starting
    )
    return item.changed(status=health.status), findings


class Applier:
    """Brings a revision's objects in line with their manifests, one at a time."""

    def __init__(
        self,
        object_client: ObjectClient,
        inventory: Inventory,
        reapply_interval: float,
        observed: Observed,
        redactor: Redactor,
        inspector: Callable[[], Inspector],
    ) -> None:
        """Set up one pass. `inspector` gives the one to ask before an object is recreated."""
        self._inspector = inspector
        self._adopter = Adopter.of(object_client, inventory)
        self._object_client = object_client
        self._reapply_interval = reapply_interval
        self._observed = observed
        self._redactor = redactor

    async def sync(self, manifest: Manifest) -> Synced:
        item = manifest.item
        try:
            resource = await self._object_client.served(item)
            if resource and resource.namespaced == bool(item.namespace):
                return self._with_next_reapply(manifest, *await self._sync(resource, manifest))
        except NotServed:
            self._object_client.target.mapper.forget(item.api_version)
        except ApiError as error:
            return self._refused(manifest, error, None)
        except ComponentError as error:
            return item, Findings(write_errors=(self._redactor(str(error)),))
        unserved = Health("Unknown", f"{item.api_version} does not serve its kind yet")
        return with_health(item, unserved, _POLL)

    async def _sync(self, resource: Resource, manifest: Manifest) -> Synced:
        item, object_client = manifest.item, self._object_client
        reapply = (due := self._reapply_in(manifest, item)) is not None and due <= 0
        # An item that still says "not applied" missed its last update, which a crash or a
        # superseded status write has lost. Reading the object brings it up to date.
        recorded = item.phase != SCHEDULED and item.last_applied_at
        known = object_client.tracker.settled(item.id, item.digest + object_client.checks.digest)
        if recorded and not reapply and known:
            return with_health(item, await object_client.explain(item, known))
        # Every write is guarded by what was read, so an earlier read does no harm.
        earlier = [self._observed[item.id]] if item.id in self._observed else []

        async def attempt() -> Synced:
            live = earlier.pop() if earlier else await object_client.read(resource, item)
            if live and "deletionTimestamp" not in live["metadata"]:
                if not await may_write(manifest, live, self._adopter):
                    return await self._share(item, live)
                live = (
                    await object_client.take_back(resource, live) if is_left_behind(live) else live
                )
            decision = decide(
                manifest,
                live,
                object_client.owner,
                reapply=reapply,
                rolling_back=object_client.rolling_back,
            )
            # An older spec of its own would be new inputs, and so undo the rollback.
            if live and object_client.rolling_back and object_client.is_itself(item):
                decision = Decision(Action.KEEP_NEWER)
            if live and decision.action in (Action.RECREATE, Action.DISCARD):
                decision = unless_data(decision, await self._inspector().decide(item, live))
            try:
                return await self._act(decision, resource, manifest, live)
            except (Conflict, AlreadyExists, NotServed):
                raise
            except ApiError as error:
                if live and await self._may_force(manifest, live, error):
                    return await self._act(Decision(Action.RECREATE), resource, manifest, live)
                return self._refused(manifest, error, live)

        with contextlib.suppress(Conflict, AlreadyExists):
            return await retry_on_conflict(attempt)
        return with_health(
            item, Health("InProgress", "it keeps changing while it is written"), _POLL
        )

    async def _act(
        self, decision: Decision, resource: Resource, manifest: Manifest, live: Json | None
    ) -> Synced:
        item, object_client, action = manifest.item, self._object_client, decision.action
        if action is Action.COMPLETE:
            return item.changed(phase=COMPLETED, status=""), NOTHING
        if live is None and (left := self._left_for_restore(item)) > 0:
            return with_health(item, _AWAITS_RESTORE, Findings(due=left))
        if action is Action.STAY_FAILED:
            return with_health(item, _DISCARDED)
        if decision.undoes and (fight := self._fight_over(item, decision)):
            return with_health(item, await self._as_it_is(item, live) if live else MISSING, fight)
        if live is not None:
            if why := _why_left_alone(action, item, live):
                note = f"{item.id} is left alone, {why}"
                paused = (str(item.id),) if action is Action.PAUSE else ()
                behind = bool(paused) and annotations_of(live).get(DIGEST) != item.digest
                findings = Findings(notes=(note,), paused=paused, behind=behind)
                return with_health(item, await self._as_it_is(item, live), findings)
            if action is Action.UNPROTECT:
                released = {"metadata": {"annotations": {UNPROTECTED: "true"}}}
                await writes.patch(object_client.client, resource, live, released)
                return with_health(item, TERMINATING)
            if action is Action.DISCARD:
                health = await self._as_it_is(item, live)  # while its Pods are still there
                await object_client.delete(resource, item, live)
                return with_health(item, health)
            leaving = action in (Action.RECREATE, Action.AWAIT_DELETION)
            if leaving and (live := await object_client.delete(resource, item, live)):
                watched = owner_label(live) == object_client.owner.label
                if (
                    item.status == "Failed" and item.phase != SCHEDULED
                ):  # the failure must not be forgotten
                    return with_health(item, _DISCARDED, NOTHING if watched else _POLL)
                return with_health(item, _lingering(live), NOTHING if watched else _POLL)
        if live is None and item.id.type == STATEFUL_SET:
            await self._take_back_claims(manifest)
        written = await self._write(action, resource, manifest, live)
        self._report(decision, resource, item, live, written)
        health = await self._assess(manifest, written)
        unfinished = _has_follow_up(manifest, written, health)
        version = written["metadata"].get("resourceVersion")
        settled = item.digest + object_client.checks.digest, health
        object_client.tracker.seen[item.id] = Seen(
            version, None if unfinished or health.retry_after else settled
        )
        health = await object_client.explain(item, health)
        if health.ready and item.managed_types and item.phase != READY:
            object_client.target.mapper.forget()
        if action not in (Action.NONE, Action.RESTAMP, Action.EXPIRE) or not item.last_applied_at:
            item = item.changed(last_applied_at=timestamp(datetime.now(UTC)))
        findings = Findings(
            progressed=item.phase == SCHEDULED, due=0.05 if unfinished else math.inf
        )
        if item.phase == SCHEDULED or live is None:
            item = item.changed(phase="Updating" if live else "Creating")
        return with_health(item, health, findings)

    async def _may_force(self, manifest: Manifest, live: Json, error: ApiError) -> bool:
        """Tell whether a refused change is made by recreating the object, as its manifest asks."""
        if not writes.is_forced_by(error, manifest):
            return False
        if (await self._inspector().decide(manifest.item, live)).verdict is not Verdict.DELETE:
            return False
        if number := self._inspector().terms.unapproved:  # a dry run cannot foresee every refusal
            raise ComponentError(
                f"{manifest.item.id} has to be recreated, which no plan has shown; "
                f"the annotation {APPROVE}={number} allows it"
            )
        return True

    async def _share(self, item: Item, live: Json) -> Synced:
        """Use someone else's CRD, and ask to be handed it once they no longer want it."""
        owner = Owner.named_by(live)
        maker = f"Component {owner.key}" if owner else "someone else"
        note = f"the chart's crds/ are used as {maker} has installed them"
        findings = Findings(notes=(note,), shared=(live["metadata"]["uid"][-UID_END:],))
        health = await self._as_it_is(item, live)
        return with_health(item.changed(phase="Updating"), health, findings)

    def _left_for_restore(self, item: Item) -> float:
        """Return how many more seconds a missing nested Component may take to be restored.

        It may still come from its parent's backup.

        One that was made anew in its place would have lost its annotations, and so its hold.
        """
        # Only a saved inventory has items that are ready although we have never applied them.
        if item.id.type not in CHILDREN or item.phase != READY or item.last_applied_at:
            return 0
        created = self._object_client.component.raw["metadata"]["creationTimestamp"]
        age = datetime.now(UTC) - datetime.fromisoformat(created)
        return _RESTORE_TIME - age.total_seconds()

    async def _take_back_claims(self, stateful_set: Manifest) -> None:
        """Take back the claims of an earlier StatefulSet of this name, since it will use them."""
        if not (stems := claim_stems(stateful_set.body)):
            return
        selection = Selection(stateful_set.item.namespace, LEFT_BEHIND, metadata_only=True)
        with contextlib.suppress(Forbidden):
            for claim in [obj async for obj in self._object_client.client.items(CLAIMS, selection)]:
                if stem_of(Id(*CLAIM, *key_of(claim))) in stems:
                    await self._object_client.take_back(CLAIMS, claim)

    async def _as_it_is(self, item: Item, live: Json) -> Health:
        return await self._object_client.explain(item, await self._object_client.assess(item, live))

    async def _assess(self, manifest: Manifest, live: Json) -> Health:
        health = await self._object_client.assess(manifest.item, live)
        unbound = manifest.item.id.type == CLAIM and health.status == "InProgress"
        if not unbound or not await self._object_client.awaits_consumer(live):
            return health
        why = "it is bound once a Pod uses it"
        if manifest.relations.mounted:
            return Health("InProgress", why, awaits_consumer=True)
        return Health("Current", why)

    def _refused(self, manifest: Manifest, error: ApiError, live: Json | None) -> Synced:
        item = manifest.item
        why = describe_refusal(error, manifest, live, self._redactor)
        return item, Findings(write_errors=(f"{item.id} ({manifest.origin}): {why}",))

    async def _write(
        self, action: Action, resource: Resource, manifest: Manifest, live: Json | None
    ) -> Json:
        object_client = self._object_client
        if live is None:
            return await object_client.create(resource, manifest)
        match action:
            case Action.APPLY:
                return await writes.update(object_client.client, resource, manifest, live)
            case Action.REPLACE:
                return await writes.replace(object_client.client, resource, manifest, live)
            case Action.RESTAMP:
                return await object_client.stamp(
                    resource, live, object_client.owner, manifest.item.digest
                )
            case Action.EXPIRE:
                ttl = {"spec": {jobs.TTL: jobs.ttl_of(manifest.body)}}
                return await writes.patch(object_client.client, resource, live, ttl)
        return live

    def _report(
        self, decision: Decision, resource: Resource, item: Item, live: Json | None, written: Json
    ) -> None:
        object_client, version = self._object_client, written["metadata"].get("resourceVersion")
        if live and live["metadata"].get("resourceVersion") == version:
            return
        if decision.undoes:
            object_client.tracker.backoffs.setdefault(item.id, DriftBackoff()).note_repair(
                time.monotonic()
            )
            object_client.changed(
                resource, written, "DriftCorrected", self._redactor(decision.undoes)
            )
        else:
            reason = "Updated" if live else "Created"
            object_client.changed(resource, written, reason, reason.lower())

    def _fight_over(self, item: Item, decision: Decision) -> Findings | None:
        """Return what to report in place of a repair, if the drift backoff allows none yet."""
        fight = self._object_client.tracker.backoffs.get(item.id)
        if not fight or not (wait := fight.wait(time.monotonic())):
            return None
        undone = self._redactor(decision.undoes)
        text = f"{item.id} keeps being changed back ({undone}), so repairs are slowed down"
        return Findings(fights=(text,), due=wait)

    def _with_next_reapply(self, manifest: Manifest, item: Item, findings: Findings) -> Synced:
        due = self._reapply_in(manifest, item) if findings.settled and not item.purged else None
        if due is None or not 0 < due < findings.due:
            return item, findings
        return item, dataclasses.replace(findings, due=due)

    def _reapply_in(self, manifest: Manifest, item: Item) -> float | None:
        interval = manifest.options.reapply_interval or self._reapply_interval
        return reapply_in(item, interval, datetime.now(UTC))


def _why_left_alone(action: Action, item: Item, live: Json) -> str:
    if action is Action.KEEP_NEWER:
        what = "Component's own spec" if item.id.type == COMPONENT else "claim or CRD"
        return f"since a rollback reverts no {what}"
    return f"as {pause_of(live)} asks" if action is Action.PAUSE else ""


def _has_follow_up(manifest: Manifest, live: Json, health: Health) -> bool:
    """Tell whether a Job or Pod needs more work once the inventory has recorded its end."""
    if manifest.item.id.type not in RUNS or not has_ended(live):
        return False
    if health.status != assess(live).status:  # an expression disagrees, so that end is not recorded
        return False
    discard = manifest.options.delete_failed and health.status == "Failed"
    return discard or jobs.is_withheld(manifest.body, live)


def _lingering(live: Json) -> Health:
    """Return the health of a terminating object, with a way out if a ProtectionRule holds it.

    Its users are likely the Component's own workloads, so waiting alone would never end.
    """
    finalizers = live["metadata"].get("finalizers", ())
    return (
        _PROTECTED
        if any(finalizer.startswith(FINALIZER_PREFIX) for finalizer in finalizers)
        else TERMINATING
    )
