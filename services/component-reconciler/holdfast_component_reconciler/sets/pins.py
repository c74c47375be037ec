"""Asking a set's sources, through the polls and the cache that Components use too."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.sets.expansion import source_key
from holdfast_component_reconciler.sources.downgrades import follows_versions, is_older
from holdfast_component_reconciler.sources.kinds import remote_source
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.sources.sources import Sources


@dataclass
class Pins:
    """The answers of a set's sources, for one expansion. Times are on the event loop's clock."""

    sources: Sources
    read: Read
    #: An answer from before this time is not used.
    not_before: float = -math.inf
    #: The pins of the latest revision. A stale mirror must not take the fleet to a lower version.
    floor: Mapping[str, Artifact] = field(default_factory=dict)
    #: When the first of the answers is out of date.
    due: float = math.inf
    notes: list[str] = field(default_factory=list)

    async def pin(self, source: PolledReference) -> Artifact | None:
        access = self.sources.access(source, self.read, self.not_before)
        try:
            offered = (await remote_source(source, access).resolve()).artifact
        finally:
            self.due = min(self.due, access.due)
        known = self.floor.get(source_key(source))
        if known and follows_versions(source.spec) and is_older(offered.revision, known.revision):
            self.notes.append(
                f"the source no longer offers {known.revision}, and going down to "
                f"{offered.revision} takes a change to the template's source"
            )
            return known
        return known if known and known.same_as(offered) else offered

    def files(
        self, source: PolledReference, pin: Artifact | None
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        resolved = ResolvedArtifact(pin or Artifact())
        return self.sources.fetched(self.sources.open(source, self.read), resolved)
