"""Getting the revision for some inputs, which is loaded if possible and otherwise rendered."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.history import HistoryEntry
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import REQUESTED_AT
from holdfast_component_reconciler.api.revision import Origin, Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.errors import Unfetchable
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render import lookups
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.renderer import Renderer
from holdfast_component_reconciler.revisions.builder import RevisionBuilder
from holdfast_component_reconciler.revisions.dropped_values import dropped_values
from holdfast_component_reconciler.revisions.retirement import retired
from holdfast_component_reconciler.revisions.store import RevisionStore
from holdfast_component_reconciler.takeover import rebuild


@dataclass(frozen=True)
class RevisionLoader:
    """Finds a revision in the store, or has it built."""

    renderer: Renderer
    store: RevisionStore
    resolver: Resolver
    #: Called with `rendered` or `cached`.
    count: Callable[[str], None]
    #: Whether to look for a Helm release or an earlier Component's objects. That needs a cluster.
    takes_over: bool = True
    #: Whether to keep deployed random values. That would hide changes in `diff`'s local folder.
    rebuilds: bool = True

    async def revise(
        self,
        component: Component,
        inputs: Inputs,
        status: Status,
        inventory: Inventory,
        clusters: Clusters,
    ) -> Revision:
        """Return the stored revision that fits the inputs, or render a new one.

        `status` has taken up the inputs. `inventory` is still that of the running revision.
        """
        wanted, taken = inputs.render_digest(component), status.digest_of_revision(status.revision)
        stored, ahead = await self.running(component, status), await self._ahead(component, status)
        usable = None
        for candidate, other in ((ahead, stored), (stored, ahead)):
            if candidate and candidate.content.inputs != wanted and status.bookkeeping.recovered:
                candidate = await self._renamed(component, inputs, candidate, status)
            if not candidate or candidate.content.inputs != wanted:
                continue
            if await self._is_of_these_files(component, inputs, candidate, status):
                # A number names one content for ever.
                number = status.revision + (taken not in ("", candidate.blob.digest))
                usable = dataclasses.replace(candidate.masking_also(other), number=number)
                if await self.holds(component, candidate, status, clusters):
                    self.count("cached")
                    return usable
        number = status.revision + bool(taken)
        needed = (
            rebuild.needed(component, status, inventory) if self.rebuilds and not stored else None
        )
        if self.rebuilds and status.bookkeeping.recovered:
            needed = needed or rebuild.FROM_LIVE_OBJECTS
        rebuilding = bool(needed and needed.same_revision)
        next_status = status.changed(revision=number)
        revision = await self.store.proposed(component, number)
        if (
            revision
            and revision.content.inputs == wanted
            and _is_of(revision, inputs)
            and await self.holds(component, revision, next_status, clusters)
        ):
            self.count("cached")
            return dataclasses.replace(revision, rebuilt=rebuilding)
        functions = TemplateFunctions(component, next_status, clusters)
        functions.dropped_values = functools.partial(dropped_values, self.store, component, status)
        redactor = stored.masking_also(ahead).redactor.extended() if stored else Redactor()
        redactor.secrets |= inputs.references.secrets
        try:
            inputs = await self.resolver.with_remote_files(component, inputs)
            async with self.resolver.fetched(component, inputs) as root:
                builder = RevisionBuilder(
                    self.renderer,
                    root,
                    inputs,
                    functions,
                    status,
                    inventory,
                    takes_over=self.takes_over,
                    fetch_chart=self.resolver.chart_fetcher(component),
                )
                with redactor.masking():  # a lookup may have found an earlier revision's values
                    content = await builder.content(needed)
        except Unfetchable:
            if not (usable and inputs.pinned):
                raise
            return usable
        self.count("rendered")
        if stored:
            earlier = retired(content, stored.content, inventory)
            if ahead and status.rollback:  # what a rollback left alone may have its values
                earlier += tuple(set(retired(content, ahead.content, inventory)) - set(earlier))
            content = msgspec.structs.replace(content, retired=earlier)
        revision = await self.store.propose(component, number, content)
        return dataclasses.replace(revision, rebuilt=rebuilding)

    async def is_rejected(self, component: Component, inputs: Inputs, status: Status) -> bool:
        """Tell whether these are the failed revision's inputs, and no retry is asked for.

        Lookups do not count: the rollback itself may change their answers, and so start a loop.
        """
        if not (rejected := status.rejected) or not (entry := status.in_history(rejected.revision)):
            return False
        requested = component.annotations.get(REQUESTED_AT, "") not in ("", rejected.requested_at)
        # Once a newer revision waits for approval, only another one can take its place.
        if requested or status.plan or not inputs.references.has_intent(entry.inputs_digest):
            return False
        restored = status.bookkeeping.recovered and inputs.artifact.digest == entry.source_digest
        same_source = restored or inputs.artifact.same_as(_artifact_of(entry))
        if same_source and not component.values_sources:
            return True
        failed = await self.store.load_number(component.key, status, entry.revision)
        origin = failed.content.origin if failed else None
        if not origin:
            return same_source
        is_same = origin.artifact == inputs.artifact.identity
        return is_same or await self.has_same_files(component, inputs, origin)

    async def _renamed(
        self, component: Component, inputs: Inputs, stored: Revision, status: Status
    ) -> Revision:
        """Relabel a stored revision for these inputs, if only the artifact's revision differs.

        A Blueprint that was restored from a backup has its old files, and the generation 1.
        """
        if not (entry := status.in_history(stored.number)):
            return stored
        then = dataclasses.replace(inputs, resolved=ResolvedArtifact(_artifact_of(entry)))
        same_files = entry.source_digest == inputs.artifact.digest
        if not same_files or then.render_digest(component) != stored.content.inputs:
            return stored
        content = msgspec.structs.replace(stored.content, inputs=inputs.render_digest(component))
        return await self.store.propose(component, stored.number, content)

    async def _is_of_these_files(
        self, component: Component, inputs: Inputs, stored: Revision, status: Status
    ) -> bool:
        """Tell whether the revision read the same files, so that a new commit needs no render."""
        origin = stored.content.origin
        # Under the current number, it has been compared with this artifact already.
        if not origin or _is_of(stored, inputs) or stored.number == status.revision:
            return True
        return await self.has_same_files(component, inputs, origin)

    async def has_same_files(self, component: Component, inputs: Inputs, origin: Origin) -> bool:
        """Tell whether the artifact has the same files that an earlier render read.

        Only a mismatch checks the cache for vanished files. A match proves that none of these is
        gone, which saves hundreds of Components from each walking the same repository.
        """
        references = (await self.resolver.with_remote_files(component, inputs)).references
        if references.remote_digest != origin.files.remote:
            return False
        async with self.resolver.fetched(component, inputs, whole=False) as root:
            if await self.renderer.has_same_files(root, component.spec.path, origin.files):
                return True
        async with self.resolver.fetched(component, inputs):
            return False

    async def _ahead(self, component: Component, status: Status) -> Revision | None:
        """Load the latest revision, if it waits for approval or was rolled back."""
        rolled_back = status.history[0].revision if status.rollback else 0
        number = status.plan.revision if status.plan else rolled_back
        return await self.store.load_number(component.key, status, number)

    async def running(self, component: Component, status: Status) -> Revision | None:
        return await self.store.load(component.key, status)

    async def holds(
        self, component: Component, revision: Revision, status: Status, clusters: Clusters
    ) -> bool:
        """Tell whether its templates would get the same answers now. Raises if in doubt."""
        functions = TemplateFunctions(component, status, clusters)
        with revision.redactor.masking():
            return await lookups.still_hold(revision.content, functions)


def _artifact_of(entry: HistoryEntry) -> Artifact:
    return Artifact("", entry.source_digest, entry.source_revision)


def _is_of(revision: Revision, inputs: Inputs) -> bool:
    origin = revision.content.origin
    return not origin or origin.artifact == inputs.artifact.identity
