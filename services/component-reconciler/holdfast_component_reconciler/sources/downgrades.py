"""Telling that a source which follows a range of versions has gone back, as a stale mirror does."""

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.remotes import HelmSpec, PolledReference, PolledSpec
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
    if not follows_versions(source.spec):
        return ""
    entry = status.in_history(stored.number) if stored else None
    running = entry.source_revision if entry else status.last_applied_revision
    unedited = status.applied_generation == component.generation or (
        entry and references.has_intent(entry.inputs_digest)
    )
    return running if unedited and is_older(offered.revision, running) else ""


def follows_versions(spec: PolledSpec) -> bool:
    return isinstance(spec, HelmSpec) or bool(spec.semver)


def is_older(revision: str, other: str) -> bool:
    """Tell whether both revisions are versions, and the first is the lower one."""
    first, second = _version_of(revision), _version_of(other)
    return bool(first and second and first < second)


def _version_of(revision: str) -> Version | None:
    """Read the version from a revision: a chart's version, or a tag with its digest.

    OCI tags have `_` for `+`.
    """
    return parse_version(revision.partition("@")[0].replace("_", "+"))
