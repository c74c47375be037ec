"""Resolving a Component to its inputs. It only reads."""

import contextlib
import functools
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from holdfast_common.concurrency import in_thread
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.history import Commit
from holdfast_component_reconciler.api.inputs import Inputs, References
from holdfast_component_reconciler.api.remotes import GitSpec, HelmSpec, PolledReference
from holdfast_component_reconciler.api.result import Result
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError, Retriable, Unfetchable
from holdfast_component_reconciler.health.evaluator import Evaluator
from holdfast_component_reconciler.inputs import dependencies
from holdfast_component_reconciler.inputs.references import read_references
from holdfast_component_reconciler.render.files import Tree
from holdfast_component_reconciler.render.helm.dependencies import Dependency
from holdfast_component_reconciler.render.renderer import FetchChart
from holdfast_component_reconciler.render.values_files import read_file
from holdfast_component_reconciler.sources.answers import Refusal, shown_url
from holdfast_component_reconciler.sources.downgrades import refused_downgrade
from holdfast_component_reconciler.sources.git import commits
from holdfast_component_reconciler.sources.input_secrets import require_named
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.sources.sources import Sources
from holdfast_component_reconciler.status import lifecycle


@dataclass(frozen=True)
class Resolver:
    """Reads a Component's references, asks its source, and checks its dependencies."""

    sources: Sources
    read: Read
    cross_namespace: bool
    #: Gives any Component's dependencies. Without it, they are not waited for.
    edges: dependencies.Edges | None
    evaluator: Evaluator
    # A source's answer from before this time on the event loop's clock is not used.
    not_before: float = field(default=-math.inf, kw_only=True)

    async def require_valid(self, component: Component) -> None:
        """Check what the CRD cannot check in the spec. It reads nothing from the cluster."""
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
            resolved = await self.with_values_revisions(component, resolved)
        except (ComponentError, Retriable) as error:
            running, plan = status.stored_revision, status.plan
            stored = running and running.number, plan and plan.revision
            if not last or status.revision not in stored:
                raise
            return Inputs(references, ResolvedArtifact(last), outage=Result.of_error(error))
        if not (kept := refused_downgrade(component, status, references, resolved.artifact)):
            return Inputs(references, resolved)
        note = (
            f"the source no longer offers {kept}, and going down to "
            f"{resolved.artifact.revision} takes a change to the Component"
        )
        if not status.artifact or status.artifact.revision != kept:
            raise Retriable(note)
        return Inputs(references, ResolvedArtifact(status.artifact), note=note)

    async def with_values_revisions(
        self, component: Component, resolved: ResolvedArtifact
    ) -> ResolvedArtifact:
        """Add what the repositories in spec.valuesFiles offer, so that one pin holds for all."""
        if not (sources := component.values_sources):
            return resolved
        revisions = tuple([await self.values_revision(source) for source in sources])
        artifact = msgspec.structs.replace(resolved.artifact, values_revisions=revisions)
        return msgspec.structs.replace(resolved, artifact=artifact)

    async def values_revision(self, reference: PolledReference) -> str:
        source = self.sources.open(reference, self.read, self.not_before)
        return (await source.resolve()).artifact.revision

    def values_fetched(
        self, reference: PolledReference, revision: str
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        artifact = Artifact("", revision.rpartition("@")[2], revision)
        source = self.sources.open(reference, self.read)
        return self.sources.fetched(source, ResolvedArtifact(artifact))

    async def with_remote_files(self, component: Component, inputs: Inputs) -> Inputs:
        """Add the values files of other repositories, at their pinned revisions."""
        wanted = [file for file in component.spec.values_files if file.git]
        revisions, contents = inputs.artifact.values_revisions or (), []
        for file, reference, revision in zip(
            wanted, component.values_sources, revisions, strict=True
        ):
            async with self.values_fetched(reference, revision) as root:
                contents.append(await in_thread(read_file, Tree(root), "", file))
        return replace(inputs, references=replace(inputs.references, remote_files=tuple(contents)))

    async def require_dependencies(self, component: Component, inputs: Inputs) -> None:
        if self.edges:
            await dependencies.require_ready(
                component, inputs, self.read, self.edges, self.sources.workers
            )

    def fetched(
        self, component: Component, inputs: Inputs, *, whole: bool = True
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        """Lend a folder with the artifact's files while the block lasts. Raises Unfetchable."""
        source = self.sources.open(component.source, self.read)
        return self.sources.fetched(source, inputs.resolved, whole=whole)

    async def described(self, component: Component, inputs: Inputs, commit: Commit) -> Commit:
        """Add the subject and author of a git source's commit, if that can be fetched."""
        with contextlib.suppress(Unfetchable):  # a render that needs the files reports it
            async with self.fetched(component, inputs, whole=False) as root:
                subject, author = commits.recorded(root)
                return msgspec.structs.replace(commit, subject=subject, author=author)
        return commit

    def chart_fetcher(self, component: Component) -> FetchChart | None:
        """Return a way to fetch a chart's dependencies, which only a chart from git may lack."""
        source = component.source
        if not isinstance(source, PolledReference) or not isinstance(source.spec, GitSpec):
            return None
        return functools.partial(self._fetched_chart, source)

    @contextlib.asynccontextmanager
    async def _fetched_chart(
        self, git: PolledReference, dependency: Dependency
    ) -> AsyncIterator[Path]:
        url, name, version, locked = dependency
        # The chart chooses the repository, so only the git server itself gets the credentials.
        same_server = url.split("/")[:3] == shown_url(git.spec.url).split("/")[:3]
        secret = git.spec.secret_ref if same_server else None
        wanted = PolledReference.of(HelmSpec(url, name, locked or version, secret), git.namespace)
        source = self.sources.open(
            replace(wanted, interval=git.interval), self.read, self.not_before
        )
        try:
            resolved = await source.resolve()
        except Refusal as refusal:
            if same_server or refusal.status not in (401, 403):
                raise
            raise ComponentError(
                f"{shown_url(url)} answered HTTP {refusal.status}: it wants credentials, and a "
                "secretRef is only for the git server; commit the chart's archive in charts/"
            ) from None
        async with self.sources.fetched(source, resolved) as root:
            yield root


def require_wanted(component: Component, inputs: Inputs) -> None:
    """Raise Retriable unless the artifact fits spec.digest and spec.revision.

    Those fields only make a Component wait; they never fetch an older artifact.
    """
    for name in ("digest", "revision"):
        wanted, offered = getattr(component.spec, name), getattr(inputs.artifact, name)
        if wanted and wanted != offered:
            raise Retriable(f"the source is at {name} {offered}, but spec.{name} is {wanted}")
