"""The read-only first half of a pass, which the service and its previews share."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import Retriable
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.sources.sources import Read, ResolvedArtifact, Sources
from holdfast_component_reconciler.stages.references import References, SecretReader


@dataclass(frozen=True)
class Inputs:
    references: References
    offer: ResolvedArtifact = field(repr=False)
    pinned: bool

    @property
    def digest(self) -> str:
        return self.references.digest_with(self.offer.artifact)

    def taken_up(self, status: Json) -> Json:
        return lifecycle.take_up(status, self.digest, self.offer.artifact, datetime.now(UTC))


async def gather_inputs(
    component: Component, status: Json, sources: Sources, read: Read, redactor: Redactor
) -> Inputs:
    references = await SecretReader(component, read, redactor).references()
    pinned = lifecycle.pin(status, sticky=component.spec.sticky)
    if pinned and lifecycle.is_current(status, references.digest_with(pinned), pinned):
        return Inputs(references, ResolvedArtifact(pinned), True)
    return Inputs(references, await sources.offer(component.source, read), False)


def require_wanted(component: Component, offer: ResolvedArtifact) -> None:
    """spec.digest and spec.revision only hold back; they never fetch an older artifact."""
    for name in ("digest", "revision"):
        wanted, offered = getattr(component.spec, name), getattr(offer.artifact, name)
        if wanted and wanted != offered:
            raise Retriable(f"the source is at {name} {offered}, but spec.{name} is {wanted}")
