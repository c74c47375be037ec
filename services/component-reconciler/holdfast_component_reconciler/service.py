"""Wiring component-reconciler's controllers."""

import asyncio
import functools

from holdfast_common import Iteration, Manager, Service
from holdfast_common.kube.objects import longest_terminating
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.apply.watches import Watches
from holdfast_component_reconciler.cluster.targets import Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.blueprints import BlueprintKeeper
from holdfast_component_reconciler.controllers.census import Census
from holdfast_component_reconciler.controllers.component import Reconciler
from holdfast_component_reconciler.controllers.polling import poll_http_sources
from holdfast_component_reconciler.controllers.triggers import Triggers
from holdfast_component_reconciler.controllers.upstream import Upstream
from holdfast_component_reconciler.render.programs import Programs
from holdfast_component_reconciler.render.renderer import Renderer
from holdfast_component_reconciler.reporting.lifecycle import STATES
from holdfast_component_reconciler.reporting.metrics import Metrics
from holdfast_component_reconciler.reporting.notifications import Notifier
from holdfast_component_reconciler.shared import Shared
from holdfast_component_reconciler.sources.sources import Sources


def _install(manager: Manager[ComponentReconcilerConfiguration]) -> None:
    config, metrics = manager.config, Metrics(manager.registry)
    # The caches outlive iterations, so that installing Flux costs no download or render.
    workspace, programs = Workspace(config.work_dir), Programs(config.rendering)
    sources, renderer = Sources(config.artifacts, workspace), Renderer(config, workspace, programs)
    notifier = Notifier(config.events_address, metrics.notifications)
    programs.on_start.append(lambda name: metrics.programs.labels(name).inc())
    renderer.on_render.append(lambda result: metrics.renders.labels(result).inc())
    metrics.cached_bytes.set_function(lambda: sources.store.size)

    def set_up(iteration: Iteration) -> None:
        triggers, upstream = Triggers(iteration, config), Upstream(iteration, config.upstream_lease)
        client = iteration.client.guarded(upstream.refuse_write)
        # Components beyond our namespace may use our Blueprints, or depend on our Components.
        counted = config.namespace if config.no_cross_namespace_refs else ""
        census = Census(client, triggers.components.resource, counted or None, triggers.summarize)
        targets = Targets(client, config, workspace)
        watches = Watches(
            client,
            lambda key: triggers.wake(key),
            timeout=config.client.watch_timeout,
            share=not config.default_service_account,
        )
        shared = Shared(
            config,
            client,
            iteration.resources,
            iteration.events,
            notifier,
            metrics,
            triggers,
            upstream,
            census,
            sources,
            renderer,
            targets,
            watches,
        )
        Reconciler(iteration, shared)
        BlueprintKeeper(iteration, client, triggers, census, upstream)
        poll_http_sources(iteration, triggers, sources.web, config.artifacts.poll_interval)
        _count_states(metrics, triggers)

        async def close_connections() -> None:
            try:
                await asyncio.Future()
            finally:
                await targets.close()
                await sources.web.close()

        for task in (watches.run, notifier.run, close_connections):
            iteration.background(task)

    manager.on_iteration(set_up)


def _count_states(metrics: Metrics, triggers: Triggers) -> None:
    index = triggers.components.cache.add_index(
        lambda e: [e.fields.state, *["Timeout"] * e.fields.timed_out] if e.fields.in_shard else []
    )
    gauges = {state: metrics.components.labels(state) for state in STATES}
    for term, gauge in {**gauges, "Timeout": metrics.timed_out}.items():
        gauge.set_function(functools.partial(lambda term: len(index.find(term)), term))
    cache = triggers.components.cache
    metrics.longest_deletion.set_function(
        lambda: longest_terminating(each for each in cache if each.fields.in_shard)
    )


SERVICE = Service(
    "component-reconciler",
    "Deploy manifests from a source, with timeouts and sticky revisions.",
    ComponentReconcilerConfiguration,
    _install,
)
main = SERVICE.main
