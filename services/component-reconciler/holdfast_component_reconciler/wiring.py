"""Making from the configuration those parts that both the service and its previews need."""

import functools

from holdfast_common.kube.client import Client
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.cluster.targets import Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.render.programs import Programs
from holdfast_component_reconciler.render.renderer import Renderer
from holdfast_component_reconciler.sources import archive


def new_renderer(
    config: ComponentReconcilerConfiguration, workspace: Workspace, programs: Programs
) -> Renderer:
    return Renderer(workspace, programs, functools.partial(archive.unpacker, config.artifacts))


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
