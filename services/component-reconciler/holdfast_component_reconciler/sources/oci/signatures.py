"""Finding a manifest's signatures in both of cosign's layouts."""

import contextlib
from collections.abc import Iterator

from holdfast_component_reconciler.api.remotes import Verification
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.answers import Refusal
from holdfast_component_reconciler.sources.oci import cosign
from holdfast_component_reconciler.sources.oci.manifests import Descriptor, Manifest
from holdfast_component_reconciler.sources.oci.reference import as_digest
from holdfast_component_reconciler.sources.oci.registry import Registry
from holdfast_component_reconciler.workers.pool import Workers

_MOST_SIGNATURES = 100
_LARGEST_SIGNATURE = 128 << 10
_BUNDLE = "application/vnd.dev.sigstore.bundle"
_ANNOTATION = "dev.cosignproject.cosign/signature"

# The public keys, each as its name and its PEM.
Keys = tuple[tuple[str, bytes], ...]


async def keys_of(verify: Verification | None, access: Access) -> Keys:
    """Read the public keys from their Secret. There are none only if nothing is to be verified."""
    if verify is None:
        return ()
    secret = await access.secret(verify.secret_ref)
    if keys := tuple(sorted(entry for entry in secret.data.items() if entry[0].endswith(".pub"))):
        return keys
    raise ComponentError(
        f"Secret {access.namespace}/{verify.secret_ref.name} has no key whose name ends in .pub"
    )


async def require_signed(registry: Registry, digest: str, keys: Keys, workers: Workers) -> None:
    what, seen = f"{registry.url}@{digest}", 0
    for find in (_under_the_tag, _among_the_referrers):
        async with registry.deadline(f"reading the signatures of {what}"):
            found = await find(registry, digest)
        if await workers.run("checking signatures", cosign.any_valid, found, digest, dict(keys)):
            return
        seen += len(found)
    if not seen:
        raise ComponentError(f"{what} has no cosign signature")
    raise ComponentError(f"{what} is not signed by any key in the Secret of verify")


async def _under_the_tag(registry: Registry, digest: str) -> list[cosign.Signature]:
    with _unless(404):
        return await _signatures_in(
            registry, (await registry.manifest(f"{_tag_for(digest)}.sig"))[1]
        )
    return []


async def _signatures_in(registry: Registry, manifest: Manifest) -> list[cosign.Signature]:
    """Read the layers that are a bundle, or a payload with its signature in an annotation."""
    found = []
    for layer in (manifest.layers or [])[-_MOST_SIGNATURES:]:
        detached = (layer.annotations or {}).get(_ANNOTATION) or None
        if (detached or layer.media_type.startswith(_BUNDLE)) and layer.size <= _LARGEST_SIGNATURE:
            with _unless(404):
                blob = await registry.blob(layer.digest, _LARGEST_SIGNATURE)
                found.append(cosign.Signature(blob, detached))
    return found


async def _among_the_referrers(registry: Registry, digest: str) -> list[cosign.Signature]:
    referrers: list[Descriptor] = []
    with _unless(400, 404, 405, 406, 501):
        referrers = await registry.referrers(digest)
    if not referrers:  # for a registry without that API, cosign keeps the list under a tag
        with _unless(404):
            referrers = (await registry.manifest(_tag_for(digest)))[1].manifests or []
    # Some registries give a bundle the wrong type, so the others are opened too, but later.
    referrers.sort(key=lambda descriptor: (descriptor.artifact_type or "").startswith(_BUNDLE))
    found = list[cosign.Signature]()
    for referrer in reversed(referrers[-_MOST_SIGNATURES:]):
        with _unless(404):
            _, manifest = await registry.manifest(as_digest(referrer.digest))
            found += await _signatures_in(registry, manifest)
        if len(found) >= _MOST_SIGNATURES:
            break
    return found


def _tag_for(digest: str) -> str:
    return digest.replace(":", "-")


@contextlib.contextmanager
def _unless(*statuses: int) -> Iterator[None]:
    """Skip the rest of the block if the registry answers with one of these statuses."""
    try:
        yield
    except Refusal as refusal:
        if refusal.status not in statuses:
            raise
