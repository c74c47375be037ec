"""Telling that a source which follows a range of versions has gone back, as a stale mirror does."""

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.remotes import HelmSpec, PolledReference
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.semver import Version, parse_version


def refused_downgrade(
    component: Component, status: Status, references: References, offered: Artifact
) -> str:
    """Return the running version, if `offered` is older and nobody has edited the spec since.

    A newer version that never ran, or was rolled back, may be withdrawn.
    """
    source, stored = component.source, status.stored_revision
    if not isinstance(source, PolledReference) or offered.same_as(status.artifact):
        return ""
    if not isinstance(source.spec, HelmSpec) and not getattr(source.spec, "semver", ""):
        return ""
    entry = status.in_history(stored.number) if stored else None
    running = entry.source_revision if entry else status.last_applied_revision
    unedited = status.applied_generation == component.generation or (
        entry and references.has_intent(entry.inputs_digest)
    )
    old, new = _version_of(running), _version_of(offered.revision)
    return running if unedited and old and new and new < old else ""


def _version_of(revision: str) -> Version | None:
    """Read the version from a revision: a chart's version, or a tag with its digest.

    OCI tags have `_` for `+`.
    """
    return parse_version(revision.partition("@")[0].replace("_", "+"))
