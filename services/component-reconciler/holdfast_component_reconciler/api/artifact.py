"""What a source offers at one moment."""

from typing import NamedTuple

from holdfast_component_reconciler.api.digests import digest_of


class Artifact(NamedTuple):
    url: str
    digest: str
    revision: str

    @property
    def identity(self) -> str:
        """Not the URL, which may be signed anew for each request or move with its server."""
        return digest_of([self.digest, self.revision])

    def same_as(self, other: "Artifact | None") -> bool:
        return other is not None and self[1:] == other[1:]
