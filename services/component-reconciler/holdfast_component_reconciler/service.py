"""Wiring component-reconciler's controllers."""

import asyncio
import functools

from holdfast_common import Iteration, Manager, Service
from holdfast_common.kube.objects import CLAIMS, longest_terminating
from holdfast_component_reconciler.api.names import LEFT_BEHIND
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.blueprints import BlueprintKeeper
from holdfast_component_reconciler.controllers.component import ComponentController
from holdfast_component_reconciler.controllers.component_graph import live_graph
from holdfast_component_reconciler.controllers.connections import Connections, clusters_of
from holdfast_component_reconciler.controllers.deletion import mark_deletions
from holdfast_component_reconciler.controllers.inspection import Inspection
from holdfast_component_reconciler.controllers.peers import Directory
from holdfast_component_reconciler.controllers.polling import poll_sources, poll_values_sources
from holdfast_component_reconciler.controllers.pushes import Pushes
from holdfast_component_reconciler.controllers.reconciler import Reconciler
from holdfast_component_reconciler.controllers.triggers import Triggers
from holdfast_component_reconciler.controllers.upstream import Upstream
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.revisions.blobs import BlobCache
from holdfast_component_reconciler.revisions.foresight import Foresight
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.revisions.secrets import BlobSecrets
from holdfast_component_reconciler.revisions.store import RevisionStore, uncached_store
from holdfast_component_reconciler.sets.controller import SetController
from holdfast_component_reconciler.sources.sources import Sources, reader
from holdfast_component_reconciler.status.events import Reporter
from holdfast_component_reconciler.status.metrics import Metrics
from holdfast_component_reconciler.status.notifications import FluxForwarder
from holdfast_component_reconciler.watch.dependents import Watches
from holdfast_component_reconciler.wiring import (
    data_kinds_of,
    new_evaluator,
    new_renderer,
    new_targets,
    new_workers,
)
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace


def _install(manager: Manager[ComponentReconcilerConfiguration]) -> None:
    config, metrics = (
        manager.config,
        Metrics(manager.registry, by_name=manager.config.metrics_by_name),
    )
    # The caches outlive iterations, so installing Flux costs no download and loses no revision.
    workspace, programs = Workspace(config.work_dir), Programs(config.rendering)
    workers, blobs = new_workers(programs), BlobCache(config.rendering.cache_size)
    sources = Sources(config.artifacts, workspace, workers)
    renderer = new_renderer(config, workspace, workers)
    evaluator = new_evaluator(config, workers)
    forwarder = FluxForwarder(config.events_address, metrics.notifications)
    programs.on_start.append(lambda name: metrics.programs.labels(name).inc())
    metrics.cached_bytes.set_function(lambda: sources.cache.size)

    def set_up(iteration: Iteration) -> None:
        triggers = Triggers(
            iteration, config.watch_label_selector, not config.no_cross_namespace_refs
        )
        upstream = Upstream(iteration, config.upstream_lease)
        client = iteration.client.guarded(upstream.refuse_write)
        read, reporter = (
            reader(client, iteration.resources),
            Reporter(iteration.events, forwarder, metrics),
        )
        # Components beyond our namespace may use our Blueprints, or depend on our Components.
        counted = config.namespace if config.no_cross_namespace_refs else ""
        graph = live_graph(
            client, triggers.components.resource, counted or None, triggers.summarize
        )
        targets = new_targets(config, workspace, client)
        watches = Watches(
            client,
            lambda key: controller.resync(key),
            timeout=config.client.watch_timeout,
            share=not config.default_service_account,
        )
        secrets = BlobSecrets(client, triggers.secrets)
        store = RevisionStore(secrets, blobs)
        resolver = Resolver(
            sources, read, not config.no_cross_namespace_refs, triggers.dependencies_of, evaluator
        )
        directory = Directory(triggers.components.cache, config.default_service_account)

        async def cached_directory() -> Directory:
            return directory

        foresight = Foresight(
            RevisionLoader(renderer, uncached_store(client), resolver, lambda _: None),
            functools.partial(clusters_of, targets, read),
        )
        inspection = Inspection(client, data_kinds_of(config), store, cached_directory, foresight)
        reconciler = Reconciler(
            client,
            triggers,
            graph,
            Connections(
                targets, watches, triggers.components.cache, read, reporter, evaluator, inspection
            ),
            resolver,
            RevisionLoader(
                renderer, store, resolver, lambda result: metrics.renders.labels(result).inc()
            ),
            store,
            reporter,
            config.prune_limit,
        )
        controller = ComponentController(
            iteration, reconciler, upstream, secrets, config.poll_interval
        )
        mark_deletions(iteration, triggers, read, reconciler.writer_of)
        BlueprintKeeper(iteration, client, triggers, graph, upstream)
        pushes = Pushes(iteration, manager.lease.namespace)
        poll_sources(iteration, triggers, sources, read, pushes, config.artifacts.poll_interval)
        poll_values_sources(iteration, triggers, sources, read, pushes)
        if "componentsets" in iteration.resources:
            sets = SetController(iteration, client, triggers, upstream, sources, read)
            sets.count_in(metrics)
            pushes.on_push.append(sets.poll_now)
        _count_states(metrics, triggers)
        _count_left_behind(metrics, iteration)

        async def close_connections() -> None:
            try:
                await asyncio.Future()
            finally:
                await targets.close()
                await sources.close()

        for task in (watches.run, forwarder.run, close_connections):
            iteration.background(task)

    manager.on_iteration(set_up)


def _count_states(metrics: Metrics, triggers: Triggers) -> None:
    index = triggers.components.cache.add_index(
        lambda entry: entry.fields.terms if entry.fields.in_shard else ()
    )
    for term, gauge in metrics.gauges.items():
        gauge.set_function(functools.partial(lambda term: len(index.find(term)), term))
    cache = triggers.components.cache
    metrics.by_name.components = lambda: (
        (*entry.key, *entry.fields.labels) for entry in cache if entry.fields.in_shard
    )
    retaining = cache.add_index(
        lambda entry: [True] if entry.fields.in_shard and entry.fields.retained else []
    )
    metrics.retained.set_function(
        lambda: sum(entry.fields.retained for entry in retaining.find(True))
    )
    metrics.longest_deletion.set_function(
        lambda: longest_terminating(entry for entry in cache if entry.fields.in_shard)
    )


def _count_left_behind(metrics: Metrics, iteration: Iteration) -> None:
    claims = iteration.watch(
        CLAIMS, lambda _: None, labels=f"{LEFT_BEHIND}=true", metadata_only=True, best_effort=True
    )
    metrics.left_behind.set_function(lambda: len(claims.cache))


SERVICE = Service(
    "component-reconciler",
    "Deploy manifests from a source, with timeouts and sticky revisions.",
    ComponentReconcilerConfiguration,
    _install,
)
main = SERVICE.main
