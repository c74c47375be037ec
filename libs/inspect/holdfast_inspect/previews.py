"""What a plan, a prune or a deletion would do, by the reconciler's own code."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import cast

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Resource
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.engine_facade import Previewer, Removals
from holdfast_component_reconciler.facade import ComponentReconcilerConfiguration
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session


@contextlib.asynccontextmanager
async def removals_in(session: Session) -> AsyncIterator[Removals]:
    async with previewer_in(session) as previewer:
        yield await previewer.removals()


@contextlib.asynccontextmanager
async def previewer_in(session: Session) -> AsyncIterator[Previewer]:
    """Open the reconciler's previews.

    `session` has to be `with_cluster_config`, since the service's settings say what is data.
    """
    config = reconciler_config(session)

    async def connect() -> tuple[Client, Mapping[str, Resource]]:
        return session.client, resources

    resources = (await resolve(session.discovery, config.watched, {})).resources
    previewer = Previewer(config, connect, session.find_program, session.warn)
    try:
        yield previewer
    finally:
        await previewer.close()


def reconciler_config(session: Session) -> ComponentReconcilerConfiguration:
    return cast(ComponentReconcilerConfiguration, session.configs[RECONCILER])
