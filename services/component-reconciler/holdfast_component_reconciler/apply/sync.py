"""Making one dependent what its manifest says: read it, decide, write it, and assess its health."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from datetime import UTC, datetime

from holdfast_common import ApiError, Conflict
from holdfast_common.kube.client import Selection
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import AlreadyExists, Forbidden, NotServed
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_common.refcount.rules import FINALIZER_PREFIX, UNPROTECTED
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inventory import (
    CLAIM,
    COMPLETED,
    READY,
    RUNS,
    SCHEDULED,
    STATEFUL_SET,
    Id,
    Item,
    is_left_behind,
    owner_label,
)
from holdfast_component_reconciler.api.names import LEFT_BEHIND, PAUSED
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.result import NOTHING, Findings
from holdfast_component_reconciler.apply import jobs, writes
from holdfast_component_reconciler.apply.adoption import Observed, require_adoptable
from holdfast_component_reconciler.apply.applier import Applier, until_no_conflict
from holdfast_component_reconciler.apply.complaints import complaint
from holdfast_component_reconciler.apply.decision import (
    Action,
    Decision,
    decide,
    reapply_in,
    unless_data,
)
from holdfast_component_reconciler.apply.fights import Fight
from holdfast_component_reconciler.apply.holdings import CLAIMS
from holdfast_component_reconciler.apply.inspector import Inspector
from holdfast_component_reconciler.apply.manifests import Manifest
from holdfast_component_reconciler.apply.watches import Seen
from holdfast_component_reconciler.health.kstatus import (
    MISSING,
    TERMINATING,
    Health,
    assess,
    has_ended,
)
from holdfast_component_reconciler.plan.data import claim_stems, stem_of

_DISCARDED = Health("Failed", "it failed and was removed; any edit of the Component runs it again")
_PROTECTED = Health(
    TERMINATING.status,
    f"{TERMINATING.why}, and a ProtectionRule holds it while it is in use; "
    f"to have it made anew, annotate it with {UNPROTECTED}=true",
)
_LEFT_ALONE = {
    Action.PAUSE: f"as {PAUSED} asks",
    Action.KEEP_NEWER: "since a rollback reverts no claim or CRD",
}
_POLL = Findings(poll=True)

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
    if health.awaits_consumer:
        return item.changed(status=health.status), dataclasses.replace(findings, pending=told)
    if health.retry_after:
        findings = dataclasses.replace(findings, due=min(findings.due, health.retry_after))
    if health.explained:
        findings = dataclasses.replace(findings, explained=told)
    failed = told if health.status == "Failed" else ()
    findings = dataclasses.replace(findings, waiting=told, failed=failed, starting=health.starting)
    return item.changed(status=health.status), findings


class Syncer:
    def __init__(
        self,
        applier: Applier,
        reapply_interval: float,
        observed: Observed,
        redactor: Redactor,
        inspector: Callable[[], Inspector],
    ) -> None:
        """`inspector` gives the one that is asked before an object is recreated."""
        self._inspector = inspector
        self._applier = applier
        self._reapply_interval = reapply_interval
        self._observed = observed
        self._redactor = redactor

    async def sync(self, manifest: Manifest) -> Synced:
        item = manifest.item
        try:
            resource = await self._applier.served(item)
            if resource and resource.namespaced == bool(item.namespace):
                return self._with_next_reapply(manifest, *await self._sync(resource, manifest))
        except NotServed:
            self._applier.target.mapper.forget(item.api_version)
        except ApiError as error:
            return self._refused(manifest, error, None)
        except ComponentError as error:
            return item, Findings(failures=(self._redactor(str(error)),))
        unserved = Health("Unknown", f"{item.api_version} does not serve its kind yet")
        return with_health(item, unserved, _POLL)

    async def _sync(self, resource: Resource, manifest: Manifest) -> Synced:
        item, applier = manifest.item, self._applier
        reapply = (due := self._reapply_in(manifest, item)) is not None and due <= 0
        # An item that still says "not applied" missed its last update, which a crash or a
        # superseded status write has lost. Reading the object brings it up to date.
        recorded = item.phase != SCHEDULED and item.last_applied_at
        known = applier.tracker.settled(item.id, item.digest + applier.checks.digest)
        if recorded and not reapply and known:
            return with_health(item, await applier.explain(item, known))
        # Every write is guarded by what was read, so an earlier read does no harm.
        earlier = [self._observed[item.id]] if item.id in self._observed else []

        async def attempt() -> Synced:
            live = earlier.pop() if earlier else await applier.read(resource, item)
            if live and "deletionTimestamp" not in live["metadata"]:
                peers = applier.surroundings.peers
                await require_adoptable(manifest, live, applier.component, applier.owner, peers)
                live = await applier.take_back(resource, live) if is_left_behind(live) else live
            decision = decide(
                manifest, live, applier.owner, reapply=reapply, rolling_back=applier.rolling_back
            )
            if live and decision.action in (Action.RECREATE, Action.DISCARD):
                decision = unless_data(decision, await self._inspector().decide(item, live))
            try:
                return await self._act(decision, resource, manifest, live)
            except (Conflict, AlreadyExists, NotServed):
                raise
            except ApiError as error:
                return self._refused(manifest, error, live)

        return await until_no_conflict(attempt) or with_health(
            item, Health("InProgress", "it keeps changing while it is written"), _POLL
        )

    async def _act(
        self, decision: Decision, resource: Resource, manifest: Manifest, live: Json | None
    ) -> Synced:
        item, applier, action = manifest.item, self._applier, decision.action
        if action is Action.COMPLETE:
            return item.changed(phase=COMPLETED, status=""), NOTHING
        if action is Action.STAY_FAILED:
            return with_health(item, _DISCARDED)
        if decision.undoes and (fight := self._fight_over(item, decision)):
            return with_health(item, await self._as_it_is(item, live) if live else MISSING, fight)
        if live is not None:
            if why := _LEFT_ALONE.get(action):
                note = f"{item.id} is left alone, {why}"
                return with_health(item, await self._as_it_is(item, live), Findings(notes=(note,)))
            if action is Action.DISCARD:
                health = await self._as_it_is(item, live)  # while its Pods are still there
                await applier.delete(resource, item, live)
                return with_health(item, health)
            leaving = action in (Action.RECREATE, Action.AWAIT_DELETION)
            if leaving and (live := await applier.delete(resource, item, live)):
                watched = owner_label(live) == applier.owner.label
                if (
                    item.status == "Failed" and item.phase != SCHEDULED
                ):  # which must not be forgotten
                    return with_health(item, _DISCARDED, NOTHING if watched else _POLL)
                return with_health(item, _lingering(live), NOTHING if watched else _POLL)
        if live is None and item.id.type == STATEFUL_SET:
            await self._take_back_claims(manifest)
        written = await self._write(action, resource, manifest, live)
        self._report(decision, resource, item, live, written)
        health = await self._assess(manifest, written)
        unfinished = _has_follow_up(manifest, written, health)
        version = written["metadata"].get("resourceVersion")
        settled = item.digest + applier.checks.digest, health
        applier.tracker.seen[item.id] = Seen(
            version, None if unfinished or health.retry_after else settled
        )
        health = await applier.explain(item, health)
        if health.ready and item.managed_types and item.phase != READY:
            applier.target.mapper.forget()
        if action not in (Action.NONE, Action.RESTAMP, Action.EXPIRE) or not item.last_applied_at:
            item = item.changed(last_applied_at=timestamp(datetime.now(UTC)))
        if item.phase == SCHEDULED or live is None:
            item = item.changed(phase="Updating" if live else "Creating")
        return with_health(item, health, Findings(due=0.05) if unfinished else NOTHING)

    async def _take_back_claims(self, stateful_set: Manifest) -> None:
        """A new StatefulSet uses the claims that an earlier one of its name has left behind."""
        if not (stems := claim_stems(stateful_set.body)):
            return
        selection = Selection(stateful_set.item.namespace, LEFT_BEHIND, metadata_only=True)
        with contextlib.suppress(Forbidden):
            for claim in [each async for each in self._applier.client.items(CLAIMS, selection)]:
                if stem_of(Id(*CLAIM, *key_of(claim))) in stems:
                    await self._applier.take_back(CLAIMS, claim)

    async def _as_it_is(self, item: Item, live: Json) -> Health:
        return await self._applier.explain(item, await self._applier.assess(item, live))

    async def _assess(self, manifest: Manifest, live: Json) -> Health:
        health = await self._applier.assess(manifest.item, live)
        unbound = manifest.item.id.type == CLAIM and health.status == "InProgress"
        if not unbound or not await self._applier.awaits_consumer(live):
            return health
        why = "it is bound once a Pod uses it"
        if manifest.relations.mounted:
            return Health("InProgress", why, awaits_consumer=True)
        return Health("Current", why)

    def _refused(self, manifest: Manifest, error: ApiError, live: Json | None) -> Synced:
        item = manifest.item
        why = complaint(error, manifest, live, self._redactor)
        return item, Findings(failures=(f"{item.id} ({manifest.origin}): {why}",))

    async def _write(
        self, action: Action, resource: Resource, manifest: Manifest, live: Json | None
    ) -> Json:
        applier = self._applier
        if live is None:
            return await applier.create(resource, manifest)
        match action:
            case Action.APPLY:
                return await writes.update(applier.client, resource, manifest, live)
            case Action.REPLACE:
                return await writes.replace(applier.client, resource, manifest, live)
            case Action.RESTAMP:
                return await applier.stamp(resource, live, applier.owner, manifest.item.digest)
            case Action.EXPIRE:
                ttl = {"spec": {jobs.TTL: jobs.ttl_of(manifest.body)}}
                return await writes.patch(applier.client, resource, live, ttl)
        return live

    def _report(
        self, decision: Decision, resource: Resource, item: Item, live: Json | None, written: Json
    ) -> None:
        applier, version = self._applier, written["metadata"].get("resourceVersion")
        if live and live["metadata"].get("resourceVersion") == version:
            return
        if decision.undoes:
            applier.tracker.fights.setdefault(item.id, Fight()).note_repair(time.monotonic())
            applier.changed(resource, written, "DriftCorrected", self._redactor(decision.undoes))
        else:
            reason = "Updated" if live else "Created"
            applier.changed(resource, written, reason, reason.lower())

    def _fight_over(self, item: Item, decision: Decision) -> Findings | None:
        """What to report in place of a repair, if it is too soon for another."""
        fight = self._applier.tracker.fights.get(item.id)
        if not fight or not (wait := fight.wait(time.monotonic())):
            return None
        undone = self._redactor(decision.undoes)
        text = f"{item.id} keeps being changed back ({undone}), so repairs are slowed down"
        return Findings(fights=(text,), due=wait)

    def _with_next_reapply(self, manifest: Manifest, item: Item, findings: Findings) -> Synced:
        due = self._reapply_in(manifest, item) if findings.settled and not item.purged else None
        if due is None or not 0 < due < findings.due:
            return item, findings
        return item, Findings(notes=findings.notes, fights=findings.fights, due=due)

    def _reapply_in(self, manifest: Manifest, item: Item) -> float | None:
        interval = manifest.options.reapply_interval or self._reapply_interval
        return reapply_in(item, interval, datetime.now(UTC))


def _has_follow_up(manifest: Manifest, live: Json, health: Health) -> bool:
    """Whether something is left to do to a Job or Pod once the inventory has recorded its end."""
    if manifest.item.id.type not in RUNS or not has_ended(live):
        return False
    if health.status != assess(live).status:  # an expression disagrees, so that end is not recorded
        return False
    discard = manifest.options.delete_failed and health.status == "Failed"
    return discard or jobs.is_withheld(manifest.body, live)


def _lingering(live: Json) -> Health:
    """Its users are likely the Component's own workloads, so waiting alone would never end."""
    finalizers = live["metadata"].get("finalizers", ())
    return _PROTECTED if any(e.startswith(FINALIZER_PREFIX) for e in finalizers) else TERMINATING
