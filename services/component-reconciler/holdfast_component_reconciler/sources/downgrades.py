"""Telling that a source which follows a range of versions has gone back, as a stale mirror does."""

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.remotes import HelmSpec, PolledReference
from holdfast_component_reconciler.api.spec import SourceReference
from holdfast_component_reconciler.sources.semver import Version, parse_version


def is_downgrade(source: SourceReference, known: Artifact, offered: Artifact) -> bool:
    if not isinstance(source, PolledReference) or not (
        isinstance(source.spec, HelmSpec) or source.spec.semver
    ):
        return False
    old, new = _version_of(known), _version_of(offered)
    return bool(old and new and new < old)


def _version_of(artifact: Artifact) -> Version | None:
    """Read the version from a revision: a chart's version, or a tag with its digest.

    OCI tags have `_` for `+`.
    """
    return parse_version(artifact.revision.partition("@")[0].replace("_", "+"))
