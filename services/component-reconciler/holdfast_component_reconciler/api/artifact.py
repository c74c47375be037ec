"""What a source offers at one moment."""

import msgspec

from holdfast_component_reconciler.api.digests import digest_of


class Artifact(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """One version of a source's files: where it is, its digest and its revision."""

    url: str = ""
    digest: str = ""
    revision: str = ""
    #: The revisions of the repositories in spec.valuesFiles, which are pinned along with it.
    values_revisions: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET

    @property
    def identity(self) -> str:
        """A hash of the digest and the revisions.

        It leaves out the URL, which may be signed anew for each request or move with its server.
        """
        return digest_of([self.digest, self.revision, *(self.values_revisions or ())])

    def same_as(self, other: "Artifact | None") -> bool:
        return other is not None and (self.digest, self.revision) == (other.digest, other.revision)


class ResolvedArtifact(msgspec.Struct, frozen=True):
    """A source's answer: its artifact and, for a Blueprint, the files."""

    artifact: Artifact
    #: A Blueprint's files, which come with the source's answer.
    files: dict[str, str] | None = None
