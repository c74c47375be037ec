"""What a registry says of an artifact."""

import hashlib
from typing import TypeVar

import msgspec

from holdfast_component_reconciler.errors import ComponentError, join_truncated

MEDIA_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_CHARTS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_TARS = ("tar", "tar+gzip", "tar.gzip")

T = TypeVar("T")


class Descriptor(msgspec.Struct, frozen=True, rename="camel"):
    """A manifest's pointer to a layer or to another manifest."""

    digest: str
    media_type: str = ""
    size: int = 0
    artifact_type: str | None = None
    annotations: dict[str, str] | None = None


class Manifest(msgspec.Struct, frozen=True):
    """An image manifest, which has layers, or an index, which has manifests."""

    layers: list[Descriptor] | None = None
    manifests: list[Descriptor] | None = None

    def only_artifact(self) -> Descriptor | None:
        """Pick an index's one manifest that is no attestation, if it has just one."""
        artifacts = [
            descriptor
            for descriptor in self.manifests or ()
            if "vnd.docker.reference.type" not in (descriptor.annotations or {})
        ]
        return artifacts[0] if len(artifacts) == 1 else None

    def content(self, what: str, *, chart: bool) -> Descriptor:
        """Pick the layer with the files. Like Flux, take one of an unknown type for a tar."""
        if self.manifests is not None:
            raise ComponentError(
                f"{what} is an index of several manifests; name one of them by its digest"
            )
        if not self.layers:
            raise ComponentError(f"{what} has no layer")
        wanted = _CHARTS if chart else _TARS
        found = next(
            (descriptor for descriptor in self.layers if descriptor.media_type.endswith(wanted)),
            None,
        )
        if chart and not found:
            types = join_truncated(repr(descriptor.media_type[:100]) for descriptor in self.layers)
            raise ComponentError(f"{what} is not a Helm chart: its layers are {types}")
        return found or self.layers[0]


def decode(body: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ComponentError(f"{what} is not what a registry sends: {error}") from None


def hasher_for(digest: str) -> "hashlib._Hash":
    return hashlib.sha512() if digest.startswith("sha512:") else hashlib.sha256()


def checked_digest(hasher: "hashlib._Hash", wanted: str, what: str) -> str:
    """Return the hasher's digest, and raise if it is not `wanted`, unless that is empty."""
    found = f"{hasher.name}:{hasher.hexdigest()}"
    if wanted and found != wanted:
        raise ComponentError(f"{what} has the digest {found}, not {wanted}")
    return found
