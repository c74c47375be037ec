"""One pass over one Component."""

import asyncio
import contextlib
import functools
import time
from datetime import UTC, datetime
from typing import Any

import structlog

from holdfast_common import Conflict, Key, KubeError, NotFound
from holdfast_common.kube.errors import AlreadyExists, Forbidden, NoReply, Unreachable, WriteRefused
from holdfast_common.kube.events import Subject
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler import dependencies, lifecycle
from holdfast_component_reconciler.apply import brakes
from holdfast_component_reconciler.apply.inventory import LEAVING, Inventory, Owner
from holdfast_component_reconciler.apply.manifests import prepare
from holdfast_component_reconciler.apply.removal import Removal
from holdfast_component_reconciler.apply.rollout import Rollout
from holdfast_component_reconciler.apply.site import Progress, Site
from holdfast_component_reconciler.apply.watches import Tracker
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.errors import ComponentError, Retriable, some_of
from holdfast_component_reconciler.inputs import Inputs, gather_inputs, require_wanted
from holdfast_component_reconciler.lifecycle import Ending, Outcome
from holdfast_component_reconciler.names import DISABLE_EVENTS, OPERATOR
from holdfast_component_reconciler.redaction import Redactor
from holdfast_component_reconciler.references import SecretReader
from holdfast_component_reconciler.render.questions import Clusters, Questions
from holdfast_component_reconciler.shared import Shared
from holdfast_component_reconciler.sources import blueprint
from holdfast_component_reconciler.sources.sources import Offer, Unfetchable
from holdfast_component_reconciler.spec import (
    Component,
    SourceObject,
    Timing,
    read_component,
    timing_of,
)
from holdfast_component_reconciler.status import StatusWriter

log = structlog.get_logger()


class Superseded(Exception):
    """The Component has changed, gone or left the shard, and an event for that is on its way."""


class Pass:
    def __init__(self, shared: Shared, obj: Json, owner: Owner, tracker: Tracker) -> None:
        self.key = tracker.key
        self.timing = Timing()
        self.progress = Progress()
        self.handled_request: str | None = None
        #: It has changed the inventory or a dependent.
        self.advanced = False
        self._shared = shared
        self._obj = obj
        self._owner = owner
        self._tracker = tracker
        self._writer = StatusWriter(shared, obj)
        self._status = lifecycle.observe(self._writer.stored, self._writer.entry.generation)
        self._deleting = self._writer.entry.terminating
        self._inventory: Inventory | None = None
        self._redactor = Redactor()
        self._remotes: set[str] = set()
        self._pinned = False
        cached = shared.triggers.components.cache.get(self.key)
        self._seen_in_shard = bool(cached and cached.fields.in_shard)
        self._deadline = asyncio.timeout(None)

    @property
    def pin_ended(self) -> bool:
        """Then the source may have something newer, of which no event will tell again."""
        return self._pinned and lifecycle.pin(self._status, sticky=True) is None

    def seconds_left(self) -> float | None:
        return lifecycle.seconds_left(self._status, self.timing, datetime.now(UTC))

    async def run(self) -> Outcome | None:
        """None if there is nothing more to do or say."""
        try:
            outcome = await self._outcome()
            if outcome:
                outcome = Outcome(outcome.ending, self._redactor(outcome.message), outcome.reason)
                await self._conclude(outcome)
            return outcome
        except (Superseded, NotFound):
            return None

    async def _outcome(self) -> Outcome | None:
        if self._deleting and OPERATOR not in self._writer.entry.finalizers:
            return None
        try:
            async with self._deadline:
                component = read_component(self._obj)
                self._inventory = inventory = Inventory(self._status)
                if self._deleting:
                    return await self._delete(component, inventory)
                self.timing = timing_of(component.spec)
                if component.spec.suspend:
                    return Outcome(Ending.SUSPENDED, "spec.suspend is set")
                self._stop_at_deadline()
                return await self._deploy(component, inventory)
        except TimeoutError:
            if not self._deadline.expired():
                raise
            self.progress.due.append(0)
            await self._writer.refresh()
            listed = (e.id for e in self._inventory or () if e.phase not in ("Ready", "Completed"))
            unready = some_of(self.progress.waiting or listed, "; ") or "the source"
            return Outcome(Ending.UNFINISHED, f"still working on {unready}")
        except (Conflict, WriteRefused):
            raise
        except Retriable as error:
            return Outcome(Ending.RETRIABLE, str(error), error.reason)
        except (ComponentError, KubeError) as error:
            return Outcome(Ending.FAILED, str(error))

    def _stop_at_deadline(self) -> None:
        """A slow download, render or write must not put off the report of a timeout."""
        left = self.seconds_left()
        self._deadline.reschedule(asyncio.get_running_loop().time() + left + 0.01 if left else None)

    async def _conclude(self, outcome: Outcome) -> None:
        now, since = datetime.now(UTC), self._status.get("processingSince")
        self._status = lifecycle.conclude(
            self._status, outcome, self.timing, now, deleting=self._deleting
        )
        if self.handled_request:
            self._status["lastHandledReconcileAt"] = self.handled_request
        await self._checkpoint()
        shared = self._shared
        if since and outcome.ending is Ending.READY:
            shared.metrics.time_to_ready.observe(
                (now - datetime.fromisoformat(since)).total_seconds()
            )
        for fight in self.progress.fights:
            shared.events.warning(self._writer.subject, "DriftFight", self._redactor(fight))
        if self._inventory is not None:
            shared.watches.keep_only(self._tracker, self._inventory.items)
        if outcome.ending in (Ending.READY, Ending.UNFINISHED):
            await shared.targets.release(self.key, keep=self._remotes)

    async def _checkpoint(self) -> None:
        if self._inventory is not None:
            self._status = self._inventory.stored_in(self._status)
        await self._writer.write(self._status, self.timing)

    async def _deploy(self, component: Component, inventory: Inventory) -> Outcome:
        shared = self._shared
        component.refuse_unknown_fields()
        if shared.config.no_cross_namespace_refs:
            dependencies.refuse_cross_namespace(component)
        limit = brakes.prune_limit(component, shared.config.prune_limit)
        self._note_unwatched_inputs(component)
        inputs = await gather_inputs(
            component, self._status, shared.sources, shared.read, self._redactor
        )
        await self._take_up(component, inputs, inventory)
        artifact = inputs.offer.artifact
        await dependencies.require_ready(
            component, artifact, shared.read, shared.triggers.dependencies_of, pinned=inputs.pinned
        )
        site = await self._site(component, inputs.references.kubeconfig)
        if not await self._roll_out(site, inputs, inventory):
            return self._unfinished("waiting for")
        if why := brakes.held_prune(component, inventory, limit, self._status["revision"]):
            raise Retriable(why, "PruneHeld")
        if not await Removal(site, inventory).remove(inventory.obsolete):
            return self._unfinished("pruning")
        return Outcome(Ending.READY, self._with_notes(f"{artifact.revision} is applied and ready"))

    async def _take_up(self, component: Component, inputs: Inputs, inventory: Inventory) -> None:
        self._pinned, before = inputs.pinned, self._status
        self._status = inputs.taken_up(before)
        self._stop_at_deadline()
        require_wanted(component, inputs.offer)
        await self._writer.set_finalizer(present=True)
        self._status = lifecycle.attempt(self._status, inputs.offer.artifact)
        if self._status["revision"] != before.get("revision"):
            inventory.supersede()
        if self._status["processingDigest"] != self._writer.stored.get("processingDigest"):
            self.advanced = True
            await self._checkpoint()
        await self._preserve(inputs.offer)

    async def _preserve(self, offer: Offer) -> None:
        """Only after the status names it, so that the clean-up never sees it unused."""
        version, versions = blueprint.version_of(offer.artifact), self._shared.triggers.versions
        if not version or offer.files is None or versions.cache.get(version.key):
            return
        body = blueprint.version_object(version, offer.artifact.revision, offer.files)
        with contextlib.suppress(AlreadyExists):
            await self._shared.client.create(versions.resource, body)

    async def _roll_out(self, site: Site, inputs: Inputs, inventory: Inventory) -> bool:
        shared, component = self._shared, site.component
        rollout = Rollout(site, inventory, self.timing.reapply)

        async def target() -> Target:
            return site.target

        async def local() -> Target:
            return shared.targets.local(component)

        questions = Questions(
            component, self._status, Clusters(target, local, self._remote), self._redactor
        )
        fetch = functools.partial(
            shared.sources.fetched, component.source, inputs.offer, shared.read
        )
        try:
            rendered = await shared.renderer.render(questions, inputs.references, fetch)
        except Unfetchable as error:
            if not inputs.pinned:
                raise
            self.progress.notes.append(f"judged from the inventory, since {error}")
            self.progress.poll = True
            return await rollout.observe()
        manifests = await prepare(
            rendered, component, inputs.digest, self._owner, site.target.kinds, self._redactor
        )
        brakes.refuse_empty(component, len(manifests), inventory)
        await rollout.check_adoption(manifests)
        if inventory.take([each.item for each in manifests]):
            # Stored before the first write, and with it the countdown and so the pin.
            self.advanced = True
            applying = Outcome(Ending.UNFINISHED, f"applying {inputs.offer.artifact.revision}")
            self._status = lifecycle.conclude(
                self._status, applying, self.timing, datetime.now(UTC)
            )
            await self._checkpoint()
            self._stop_at_deadline()
        return await rollout.apply(manifests)

    async def _delete(self, component: Component, inventory: Inventory) -> Outcome | None:
        self._status = lifecycle.begin_deletion(self._status)
        with contextlib.suppress(ComponentError):  # a bad duration must not block a deletion
            self.timing = timing_of(component.spec)
        if users := await self._depending_components():
            raise Retriable(
                f"waiting for the deletion of its dependents: Component {some_of(users)}"
            )
        if others := [each for each in self._writer.entry.finalizers if each != OPERATOR]:
            return Outcome(
                Ending.BLOCKED, f"waiting for the removal of the finalizers {some_of(others)}"
            )
        orphaning = component.spec.delete_policy == "Orphan"
        way_out = "" if orphaning else ". spec.deletePolicy Orphan would leave the objects behind"
        try:
            if len(inventory) and not await self._remove_all(component, inventory):
                waiting = self._unfinished("waiting for")
                blocked = Outcome(Ending.BLOCKED, waiting.message + way_out)
                return blocked if self.progress.blocked else waiting
        except Retriable as error:
            return Outcome(Ending.RETRIABLE, f"{error}{way_out}")
        except (ComponentError, Forbidden, Unreachable, NoReply) as error:
            return Outcome(Ending.FAILED, f"{error}{way_out}")
        await self._writer.set_finalizer(present=False)
        message = self._redactor(self._with_notes("all dependents are dealt with"))
        self._shared.events.normal(self._writer.subject, "Deleted", message)
        return None

    async def _remove_all(self, component: Component, inventory: Inventory) -> bool:
        for item in inventory:
            if item.phase not in (*LEAVING, "Completed"):
                item.phase = LEAVING[0]
        try:
            secrets = SecretReader(component, self._shared.read, self._redactor)
            site = await self._site(component, await secrets.kubeconfig())
            return await Removal(site, inventory, deleting=True).remove(list(inventory))
        except (Retriable, ComponentError, Unreachable, NoReply) as error:
            if not component.spec.kube_config or component.spec.delete_policy != "Orphan":
                raise
            self.progress.notes.append(f"the other cluster is left as it is: {error}")
            return True

    async def _depending_components(self) -> list[Key]:
        triggers = self._shared.triggers
        cached = [each.key for each in triggers.by_dependency.find(self.key)]
        if users := dependencies.holders(self.key, cached, triggers.dependencies_of):
            return users
        asked = triggers.deleted_since.setdefault(self.key, time.monotonic())
        count = await self._shared.census.since(asked)
        listed = count.dependents.get(self.key, [])
        if users := dependencies.holders(
            self.key, listed, lambda key: count.dependencies.get(key, ())
        ):
            triggers.deleted_since[self.key] = time.monotonic()  # this count is used up
            self.progress.poll = True  # our cache lags, or cannot see them
        return users

    async def _site(self, component: Component, kubeconfig: bytes | None) -> Site:
        shared = self._shared
        target = (
            shared.targets.local(component)
            if kubeconfig is None
            else await self._remote(kubeconfig)
        )
        quiet = bool(target.cluster) or component.annotations.get(DISABLE_EVENTS) == "true"
        return Site(
            component,
            self._owner,
            target,
            target.client.guarded(self._require_current),
            shared.client,
            shared.watches,
            self._tracker,
            functools.partial(self._report, quiet),
            self._checkpoint,
            self.progress,
        )

    async def _remote(self, kubeconfig: bytes) -> Target:
        target = await self._shared.targets.remote(kubeconfig, self.key)
        self._remotes.add(target.cluster)
        return target

    def _require_current(self) -> None:
        """Runs right before each write to a dependent. A cache that merely lags is no obstacle."""
        ours, cached = self._writer.entry, self._shared.triggers.components.cache.get(self.key)
        if cached and cached.uid == ours.uid:
            moved = self._seen_in_shard and not cached.fields.in_shard
            if moved or cached.generation > ours.generation:
                raise Superseded

    def _report(self, quiet: bool, subject: Subject, reason: str, message: str) -> None:
        shared, name = self._shared, f"{subject.resource.kind} {subject.key}"
        self.advanced = True
        shared.metrics.changes.labels(reason).inc()
        message = self._redactor(message)
        log.info("dependent changed", object=name, reason=reason, message=message)
        if reason == "DriftCorrected":
            shared.events.normal(self._writer.subject, reason, f"{name}: {message}")
        elif not quiet:
            shared.events.minor(subject, reason, f"{message} by Component {self.key}")

    def _note_unwatched_inputs(self, component: Component) -> None:
        triggers, source = self._shared.triggers, component.source
        needed: list[Informer[Any] | None] = (
            [triggers.secrets] if component.spec.secret_names else []
        )
        needed += [triggers.flux.get(source.plural)] if isinstance(source, SourceObject) else []
        for informer in needed:
            if informer and isinstance(informer.failure, Forbidden):
                self.progress.unwatched.add(informer.resource.qualified_name)

    def _unfinished(self, doing: str) -> Outcome:
        return Outcome(
            Ending.UNFINISHED,
            self._with_notes(f"{doing} {some_of(sorted(self.progress.waiting), '; ')}"),
        )

    def _with_notes(self, message: str) -> str:
        progress = self.progress
        notes = sorted([*progress.notes, *progress.fights])
        if progress.unwatched:
            notes.append(
                f"{some_of(sorted(progress.unwatched))} may not be watched, and are polled"
            )
        return f"{message}. Note: {some_of(notes, '; ')}" if notes else message
