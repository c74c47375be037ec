"""One reconcile of one Component. However it ends, the status says so."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from holdfast_common import KubeError
from holdfast_common.fresh import FreshRead
from holdfast_common.kube import turns
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import Superseded, some_of
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import SourceObject, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.watches import Tracker
from holdfast_component_reconciler.controllers.blueprints import preserve_version
from holdfast_component_reconciler.controllers.census import Census
from holdfast_component_reconciler.controllers.connections import Connections
from holdfast_component_reconciler.controllers.deadline import Deadline
from holdfast_component_reconciler.controllers.deletion import Deleter
from holdfast_component_reconciler.controllers.deployment import (
    EXPECTED,
    Deployment,
    InputCheck,
    result_of,
)
from holdfast_component_reconciler.controllers.schedule import Report
from holdfast_component_reconciler.controllers.summary import Summary
from holdfast_component_reconciler.controllers.triggers import Triggers
from holdfast_component_reconciler.pipeline import Pipeline
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.events import Reporter
from holdfast_component_reconciler.reporting.writer import StatusWriter
from holdfast_component_reconciler.revisions.saved_status import SavedStatus
from holdfast_component_reconciler.revisions.store import RevisionStore
from holdfast_component_reconciler.sources.input_secrets import has_input_secret
from holdfast_component_reconciler.stages.journal import ClusterJournal
from holdfast_component_reconciler.stages.recover import recover
from holdfast_component_reconciler.stages.resolve import Resolver
from holdfast_component_reconciler.stages.revise import Reviser

_NO_REASON = ("", "FirstSeen", "Restarting")


@dataclass(frozen=True)
class Request:
    obj: Json
    tracker: Tracker
    #: If this is given, nothing but a dependent has changed since, so a health check will do.
    last: InputCheck | None
    #: A new value of the annotation that asks for a reconcile.
    requested_at: str | None
    #: Whether other Components are waiting for a worker.
    is_busy: Callable[[], bool]


@dataclass(frozen=True)
class Reconciler:
    client: Client
    triggers: Triggers
    census: FreshRead[Census]
    connections: Connections
    resolver: Resolver
    reviser: Reviser
    store: RevisionStore
    reporter: Reporter
    prune_limit: int | None

    def writer_of(self, obj: Json) -> StatusWriter:
        resource = self.triggers.components.resource
        return StatusWriter(self.client, resource, obj, self.reporter, self.store.save_inventory)

    async def reconcile(self, request: Request) -> Report | None:
        """None if the Component has gone. Raises only if no status can be written."""
        writer, deadline = self.writer_of(request.obj), Deadline()
        if writer.entry.terminating and OPERATOR not in writer.entry.finalizers:
            return None
        before = writer.stored
        journal = ClusterJournal(
            writer,
            self.store,
            self.reporter.events,
            preserve=functools.partial(preserve_version, self.client, self.triggers.versions),
            is_busy=request.is_busy,
            on_status=deadline.follow,
        )
        inputs, crash = None, None
        try:
            explain = functools.partial(self._explain_silence, request, writer, journal)
            async with turns.after_silence(explain), deadline.timeout, turns.interruptible():
                result, inputs = await self._run(request, writer, journal)
        except Superseded:
            raise
        except turns.GaveWay:
            if not _says_enough(writer.stored, journal.status):
                await journal.conclude(_slow(self.triggers.summarize(request.obj)))
            raise
        except Exception as error:
            if deadline.timeout.expired():
                result = _cut_short(journal)
            elif isinstance(error, EXPECTED):
                result = result_of(error)
            else:
                # Its text may quote anything, such as a Secret's value.
                cause = f"an internal error ({type(error).__name__}); the service's log has more"
                result, crash = Result(ResultType.FAILED, cause), error
        if writer.entry.terminating and result.type is ResultType.READY:
            self.reporter.events.normal(writer.reference, "Deleted", result.with_notes())
            return None
        unwatched = set() if writer.entry.terminating else self._unwatched_inputs(request.obj)
        if request.requested_at:
            journal.status = journal.status.changed(last_handled_reconcile_at=request.requested_at)
        noted = _with_notes(result, journal.status, unwatched | request.tracker.unwatched)
        result = await journal.conclude(noted)
        for fight in result.findings.fights:
            self.reporter.events.warning(writer.reference, "DriftFight", fight)
        await self._tidy_store(writer, journal)
        return Report(
            result,
            journal.status,
            journal.timing,
            inputs,
            polls_inputs=bool(unwatched),
            polls_dependents=bool(request.tracker.unwatched),
            advanced=writer.stored != before,
            crash=crash,
            resource_version=writer.entry.resource_version,
        )

    async def _explain_silence(
        self, request: Request, writer: StatusWriter, journal: ClusterJournal
    ) -> None:
        """A silent server's error takes minutes. Until then, this is the reason."""
        stored = writer.stored
        if (
            writer.lock.locked()
            or writer.entry.terminating
            or stored.ready.reason not in _NO_REASON
        ):
            return
        status = lifecycle.observe(stored, writer.entry.generation)
        slow = _slow(self.triggers.summarize(request.obj))
        status = lifecycle.conclude(status, slow, journal.timing, datetime.now(UTC))
        with contextlib.suppress(KubeError, Superseded):  # the reconcile will meet that itself
            await writer.write(status, journal.timing)

    async def _run(
        self, request: Request, writer: StatusWriter, journal: ClusterJournal
    ) -> tuple[Result, InputCheck | None]:
        component, terminating = read_component(request.obj), writer.entry.terminating
        await journal.open(component)
        if has_input_secret(component) and not terminating:
            await writer.add_finalizer()  # or its Secret would outlive one that never gets a source
        clusters = self.connections.clusters(component)
        dependents = self.connections.dependents(
            component, writer.reference, clusters, request.tracker, lambda: journal.status
        )
        idle = component.spec.delete_policy == "Orphan" if terminating else component.spec.suspend
        if journal.status.is_blank and not idle:
            await recover(component, writer.reference, journal, self.store, dependents)
        resolver, inputs = self.resolver, None
        if request.requested_at not in (None, journal.status.last_handled_reconcile_at):
            since = self.triggers.requested_since.get(component.key, -math.inf)
            resolver = dataclasses.replace(resolver, not_before=since)
        pipeline = Pipeline(component, clusters, resolver, self.reviser)
        if terminating:
            deleter = Deleter(
                self.client, self.triggers, self.census, pipeline, journal, dependents
            )
            result = await deleter.run(writer.entry.finalizers)
        elif component.spec.suspend:
            result = Result(ResultType.SUSPENDED, "spec.suspend is set")
        else:
            deployment = Deployment(pipeline, journal, dependents, self.prune_limit)
            result, inputs = await deployment.run(request.last)
        self.connections.watches.keep_only(request.tracker, journal.inventory)
        if result.type in (ResultType.READY, ResultType.UNFINISHED, ResultType.STALLED):
            await self.connections.targets.release(component.key, keep=clusters.remotes)
        return result, inputs

    async def _tidy_store(self, writer: StatusWriter, journal: ClusterJournal) -> None:
        """Save the status for backups, and delete the Secrets that it no longer vouches for."""
        key, stored = writer.entry.key, writer.stored
        if stored.is_blank:  # they may be what it has yet to recover
            return
        # A deletion reads from the Secrets' owner references whether it is to orphan.
        if journal.is_open and not writer.entry.terminating:
            owner = await self.connections.targets.owner(key)
            saved = SavedStatus.of(owner.id, stored, journal.inventory)
            await self.store.save_status(writer.reference, saved)
        await self.store.sweep(key, stored)

    def _unwatched_inputs(self, obj: Json) -> set[str]:
        triggers = self.triggers
        refused = [each for each in triggers.optional if isinstance(each.failure, Forbidden)]
        if not refused:
            return set()
        summary = triggers.summarize(obj)
        needed: list[Informer[Any] | None] = [triggers.secrets] if summary.secrets else []
        needed += [triggers.config_maps] if summary.config_maps else []
        if isinstance(summary.source, SourceObject):
            needed.append(triggers.flux.get(summary.source.plural))
        return {each.resource.qualified_name for each in needed if each and each in refused}


def _cut_short(journal: ClusterJournal) -> Result:
    unready = some_of((each.id for each in journal.inventory if not each.done), "; ")
    message = f"still working on {unready or 'the source'}"
    return Result(ResultType.UNFINISHED, message, findings=Findings(due=0))


def _says_enough(stored: Status, status: Status) -> bool:
    """A verdict on the same inputs stands until a reconcile gets to its end."""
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
        [f"{some_of(sorted(unwatched))} may not be watched, and are polled"] if unwatched else []
    )
    if (running := status.stored_revision) and running.refusal:
        notes.append(
            f"revision {running.number} is kept in memory only, since storing it is refused"
        )
    return dataclasses.replace(result, message=result.with_notes(*notes))
