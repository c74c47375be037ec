"""The first stage: from a Component to its inputs. It only reads."""

import contextlib
import functools
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inputs import Inputs, References
from holdfast_component_reconciler.api.remotes import GitSpec, HelmSpec, Remote
from holdfast_component_reconciler.api.result import Result
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.health_checks import Evaluator
from holdfast_component_reconciler.render.chart_dependencies import Dependency
from holdfast_component_reconciler.render.renderer import FetchChart
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.sources import semver
from holdfast_component_reconciler.sources.input_secrets import require_named
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.sources.sources import Sources
from holdfast_component_reconciler.stages import dependencies
from holdfast_component_reconciler.stages.references import read_references


@dataclass(frozen=True)
class Resolver:
    sources: Sources
    read: Read
    cross_namespace: bool
    #: Gives any Component's dependencies. Without it, they are not waited for.
    edges: dependencies.Edges | None
    evaluator: Evaluator
    #: On the event loop's clock. A source's answer from before then is not used.
    not_before: float = field(default=-math.inf, kw_only=True)

    async def require_valid(self, component: Component) -> None:
        """What the CRD cannot check. It reads nothing."""
        component.refuse_unknown_fields()
        await self.evaluator.require_valid(component)

    async def resolve(self, component: Component, status: Status) -> Inputs:
        await self.require_valid(component)
        if not self.cross_namespace:
            dependencies.refuse_cross_namespace(component)
        return await self.with_artifact(
            component, status, await read_references(component, self.read, self.sources.workers)
        )

    async def with_artifact(
        self, component: Component, status: Status, references: References
    ) -> Inputs:
        last = status.artifact
        if last and not lifecycle.is_current(status, references.digest_with(last), last):
            last = None  # something other than the source has changed
        if last and lifecycle.pin(status, sticky=component.spec.sticky):
            return Inputs(references, ResolvedArtifact(last), pinned=True)
        try:
            source = self.sources.open(component.source, self.read, self.not_before)
            require_named(component, resolved := await source.resolve())
            return Inputs(references, resolved)
        except (ComponentError, Retriable) as error:
            running, plan = status.stored_revision, status.plan
            stored = running and running.number, plan and plan.revision
            if not last or status.revision not in stored:
                raise
            return Inputs(references, ResolvedArtifact(last), outage=Result.of_error(error))

    async def require_dependencies(self, component: Component, inputs: Inputs) -> None:
        if self.edges:
            await dependencies.require_ready(component, inputs, self.read, self.edges)

    def fetched(
        self, component: Component, inputs: Inputs, *, whole: bool = True
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        """The artifact's files, for as long as the block lasts. Raises Unfetchable."""
        source = self.sources.open(component.source, self.read)
        return self.sources.fetched(source, inputs.resolved, whole=whole)

    def chart_fetcher(self, component: Component) -> FetchChart | None:
        """Only a chart from git may lack its dependencies."""
        source = component.source
        if not isinstance(source, Remote) or not isinstance(source.spec, GitSpec):
            return None
        return functools.partial(self._fetched_chart, source)

    @contextlib.asynccontextmanager
    async def _fetched_chart(self, git: Remote, dependency: Dependency) -> AsyncIterator[Path]:
        url, name, version, locked = dependency
        if locked is not None and not semver.highest(version or "*", [locked]):
            raise ComponentError("the lock file is out of date; run helm dependency update")
        # The chart chooses the repository, so only the git server itself gets the credentials.
        same_server = url.split("/")[:3] == git.spec.url.split("/")[:3]
        secret = git.spec.secret_ref if same_server else None
        wanted = Remote.of(HelmSpec(url, name, locked or version, secret), git.namespace)
        source = self.sources.open(
            replace(wanted, interval=git.interval), self.read, self.not_before
        )
        async with self.sources.fetched(source, await source.resolve()) as root:
            yield root


def require_wanted(component: Component, inputs: Inputs) -> None:
    """spec.digest and spec.revision only hold back; they never fetch an older artifact."""
    for name in ("digest", "revision"):
        wanted, offered = getattr(component.spec, name), getattr(inputs.artifact, name)
        if wanted and wanted != offered:
            raise Retriable(f"the source is at {name} {offered}, but spec.{name} is {wanted}")
