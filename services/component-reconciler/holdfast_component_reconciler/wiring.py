"""Making from the configuration those parts that both the service and its previews need."""

import functools

from holdfast_common.kube.client import Client
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.cluster.targets import Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.health.evaluator import Evaluator
from holdfast_component_reconciler.render import job
from holdfast_component_reconciler.render.renderer import Renderer
from holdfast_component_reconciler.sources import archive, blueprint_files
from holdfast_component_reconciler.sources.download import new_budget
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace


def new_workers(programs: Programs) -> Workers:
    return Workers(programs, preload=[job.__name__, blueprint_files.__name__])


def new_evaluator(config: ComponentReconcilerConfiguration, workers: Workers) -> Evaluator:
    return Evaluator(workers, config.health_check_exprs, config.expression_timeout)


def new_renderer(
    config: ComponentReconcilerConfiguration, workspace: Workspace, workers: Workers
) -> Renderer:
    return Renderer(
        workspace,
        workers,
        lambda: functools.partial(archive.unpack, budget=new_budget(config.artifacts)),
    )


def new_targets(
    config: ComponentReconcilerConfiguration, workspace: Workspace, client: Client
) -> Targets:
    return Targets(
        client,
        workspace,
        default_account=config.default_service_account,
        allowed=config.kube_configs,
        allow_link_local=config.artifacts.allow_link_local,
        rate_limiter=config.client.rate_limiter,
    )


def data_kinds_of(config: ComponentReconcilerConfiguration) -> list[TypePattern]:
    return [TypePattern(group=kind.group, kind=kind.kind) for kind in config.data_kinds]
