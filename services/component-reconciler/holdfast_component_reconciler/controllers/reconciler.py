"""One reconcile of one Component. However it ends, the status says so."""

import contextlib
import dataclasses
import functools
import math
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_common import KubeError
from holdfast_common.concurrency import after_delay
from holdfast_common.fresh import FreshRead
from holdfast_common.kube import stall
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.controllers.blueprints import preserve_version
from holdfast_component_reconciler.controllers.component_graph import ComponentGraph
from holdfast_component_reconciler.controllers.connections import Connections
from holdfast_component_reconciler.controllers.deadline import Deadline
from holdfast_component_reconciler.controllers.deletion import held_by_others
from holdfast_component_reconciler.controllers.schedule import Outcome
from holdfast_component_reconciler.controllers.summary import Summary
from holdfast_component_reconciler.controllers.triggers import Triggers
from holdfast_component_reconciler.errors import Superseded, join_truncated
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.reconcile.conclude import EXPECTED, result_of
from holdfast_component_reconciler.reconcile.deletion import Deleter
from holdfast_component_reconciler.reconcile.inputs import CachedInputs
from holdfast_component_reconciler.reconcile.reconcile import reconcile
from holdfast_component_reconciler.reconcile.recover import recover
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.reconcile.steps import Steps
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.revisions.saved_status import SavedStatus
from holdfast_component_reconciler.revisions.store import RevisionStore
from holdfast_component_reconciler.sources.input_secrets import has_input_secret
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.status.events import Reporter
from holdfast_component_reconciler.status.writer import StatusWriter
from holdfast_component_reconciler.watch.dependents import Tracker

_NO_REASON = ("", "FirstSeen", "Restarting")
_FIRST_STATUS_WITHIN = 2.0


@dataclass(frozen=True)
class Request:
    """A Component to reconcile, and what the controller remembers of it."""

    obj: Json
    tracker: Tracker
    #: If this is given, nothing but a dependent has changed since, so a resync will do.
    last: CachedInputs | None
    #: A new value of the annotation that asks for a reconcile.
    requested_at: str | None


@dataclass(frozen=True)
class Reconciler:
    """Sets up each reconcile, and writes its result or its failure to the status."""

    client: Client
    triggers: Triggers
    graph: FreshRead[ComponentGraph]
    connections: Connections
    resolver: Resolver
    loader: RevisionLoader
    store: RevisionStore
    reporter: Reporter
    prune_limit: int | None

    def writer_of(self, obj: Json) -> StatusWriter:
        resource = self.triggers.components.resource
        return StatusWriter(self.client, resource, obj, self.reporter, self.store.save_inventory)

    async def reconcile(self, request: Request) -> Outcome | None:
        """Reconcile the Component, and return the outcome or None if it has gone.

        Raises only if no status can be written.
        """
        writer, deadline = self.writer_of(request.obj), Deadline()
        if writer.entry.terminating and OPERATOR not in writer.entry.finalizers:
            return None
        before = writer.stored
        patcher = StatusPatcher(
            writer,
            self.store,
            self.reporter.events,
            preserve=functools.partial(preserve_version, self.client, self.triggers.versions),
            on_status=deadline.follow,
        )
        inputs, crash = None, None
        try:
            explain = functools.partial(self._explain_silence, request, writer, patcher)
            async with (
                stall.after_silence(explain),
                after_delay(_FIRST_STATUS_WITHIN, patcher.show_first_seen),
                deadline.timeout,
                stall.interruptible(),
            ):
                result, inputs = await self._run(request, writer, patcher)
        except Superseded:
            raise
        except stall.Preempted:
            if not _says_enough(writer.stored, patcher.status):
                await patcher.conclude(_slow(self.triggers.summarize(request.obj)))
            raise
        except Exception as error:
            if deadline.timeout.expired():
                result = _cut_short(patcher)
            elif isinstance(error, EXPECTED):
                result = result_of(error)
            else:
                # Its text may quote anything, such as a Secret's value.
                cause = f"an internal error ({type(error).__name__}); the service's log has more"
                result, crash = Result(ResultType.FAILED, cause), error
        if writer.entry.terminating and result.type is ResultType.READY:
            self.reporter.events.normal(writer.reference, "Deleted", result.full_message())
            return None
        unwatched = set() if writer.entry.terminating else self._unwatched_inputs(request.obj)
        if request.requested_at:
            patcher.status = patcher.status.changed(last_handled_reconcile_at=request.requested_at)
        noted = _with_notes(result, patcher.status, unwatched | request.tracker.unwatched)
        result = await patcher.conclude(noted)
        for fight in result.findings.fights:
            self.reporter.events.warning(writer.reference, "DriftFight", fight)
        await self._tidy_store(writer, patcher)
        return Outcome(
            result,
            patcher.status,
            patcher.timing,
            inputs,
            polls_inputs=bool(unwatched),
            polls_dependents=bool(request.tracker.unwatched),
            advanced=writer.stored != before,
            crash=crash,
            resource_version=writer.entry.resource_version,
        )

    async def _explain_silence(
        self, request: Request, writer: StatusWriter, patcher: StatusPatcher
    ) -> None:
        """Say in the status that a server is slow, since a silent one's error takes minutes."""
        stored = writer.stored
        if (
            writer.lock.locked()
            or writer.entry.terminating
            or stored.ready.reason not in _NO_REASON
        ):
            return
        status = lifecycle.observe(stored, writer.entry.generation)
        slow = _slow(self.triggers.summarize(request.obj))
        status = lifecycle.conclude(status, slow, patcher.timing, datetime.now(UTC))
        with contextlib.suppress(KubeError, Superseded):  # the reconcile will meet that itself
            await writer.write(status, patcher.timing)

    async def _run(
        self, request: Request, writer: StatusWriter, patcher: StatusPatcher
    ) -> tuple[Result, CachedInputs | None]:
        component, terminating = read_component(request.obj), writer.entry.terminating
        await patcher.open(component)
        if has_input_secret(component) and not terminating:
            await writer.add_finalizer()  # or its Secret would outlive one that never gets a source
        clusters = self.connections.clusters(component)
        dependents = self.connections.dependents(
            component, writer.reference, clusters, request.tracker, lambda: patcher.status
        )
        idle = component.spec.delete_policy == "Orphan" if terminating else component.spec.suspend
        if patcher.status.is_blank and not idle:
            await recover(component, writer.reference, patcher, self.store, dependents)
        resolver, key, triggers = self.resolver, component.key, self.triggers
        if request.requested_at not in (None, patcher.status.last_handled_reconcile_at):
            since = triggers.requested_since.get(key, -math.inf)
            resolver = dataclasses.replace(resolver, not_before=since)
        deleter = Deleter(
            *(component, patcher, clusters, self.loader, dependents, self.client),
            crd_name=triggers.components.resource.qualified_name,
            was_orphaned=key in triggers.orphaned,
            held_by_others=functools.partial(held_by_others, key, triggers, self.graph),
        )
        steps = Steps(
            *(component, patcher, clusters, resolver, self.loader, dependents, deleter),
            configured_limit=self.prune_limit,
        )
        before = patcher.status
        result, inputs = await reconcile(steps, request.last)
        if inputs and inputs is not request.last:
            await patcher.restore_store(before)
        self.connections.watches.keep_only(request.tracker, patcher.inventory)
        if clusters.remotes or not component.spec.kube_config:  # watches may use the old ones
            await self.connections.targets.release(component.key, keep=clusters.remotes)
        return result, inputs

    async def _tidy_store(self, writer: StatusWriter, patcher: StatusPatcher) -> None:
        """Save the status for backups, and delete the Secrets that it no longer vouches for."""
        key, stored = writer.entry.key, writer.stored
        if stored.is_blank:  # they may be what it has yet to recover
            return
        # A deletion reads from the Secrets' owner references whether it is to orphan.
        if patcher.is_open and not writer.entry.terminating:
            owner = await self.connections.targets.owner(key)
            saved = SavedStatus.of(owner.id, stored, patcher.inventory)
            await self.store.save_status(writer.reference, saved)
        await self.store.sweep(key, stored)

    def _unwatched_inputs(self, obj: Json) -> set[str]:
        triggers = self.triggers
        watches = *triggers.optional, triggers.config_maps
        refused = [informer for informer in watches if isinstance(informer.failure, Forbidden)]
        if not refused:
            return set()
        needed = triggers.optional_watches_of(triggers.summarize(obj))
        return {informer.resource.qualified_name for informer in needed if informer in refused}


def _cut_short(patcher: StatusPatcher) -> Result:
    unready = join_truncated((item.id for item in patcher.inventory if not item.done), "; ")
    message = f"still working on {unready or 'the source'}"
    return Result(ResultType.UNFINISHED, message, findings=Findings(due=0))


def _says_enough(stored: Status, status: Status) -> bool:
    """Tell whether the stored status has a verdict on the same inputs.

    That verdict stands until a reconcile gets to its end.
    """
    return stored.state in ("Ready", "Error", "Deleting") and (
        (stored.observed_generation, stored.processing_digest)
        == (status.observed_generation, status.processing_digest)
    )


def _slow(summary: Summary) -> Result:
    kube_config, host = summary.servers
    cluster = "the cluster of spec.kubeConfig" if kube_config else "the API server"
    source = "the source's server, " if host else ""
    message = f"{source}{cluster} or an admission webhook is slow to answer"
    return Result(ResultType.RETRIABLE, message)


def _with_notes(result: Result, status: Status, unwatched: set[str]) -> Result:
    notes = (
        [f"{join_truncated(sorted(unwatched))} may not be watched, and are polled"]
        if unwatched
        else []
    )
    if (running := status.stored_revision) and running.refusal:
        notes.append(
            f"revision {running.number} is kept in memory only, since storing it is refused"
        )
    return dataclasses.replace(result, message=result.full_message(*notes))
