"""Checking cosign's signatures against public keys. It runs in a worker."""

import base64
import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from holdfast_component_reconciler.errors import ComponentError

_STATEMENT = "application/vnd.in-toto+json"
#: Any other statement is an attestation, which says something of an artifact but approves nothing.
_APPROVAL = "https://sigstore.dev/cosign/sign/v1"
_MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    msgspec.DecodeError,
)

#: Takes a signature and the signed bytes, and raises unless they fit.
_Check = Callable[[bytes, bytes], object]


class Signature(NamedTuple):
    """One signature as the registry stores it, in either of cosign's layouts."""

    blob: bytes
    # The signature in base64, if the blob is a payload of the tag layout. A bundle has its own.
    detached: str | None


def any_valid(signatures: list[Signature], digest: str, keys: Mapping[str, bytes]) -> bool:
    """Tell whether one of the keys has signed the manifest with this digest."""
    from cryptography.exceptions import InvalidSignature
    from nacl.exceptions import CryptoError

    checks = [check for name, pem in keys.items() for check in _checks_of(name, pem)]
    for signature, signed in (pair for found in signatures for pair in _claims(found, digest)):
        for check in checks:
            with contextlib.suppress(InvalidSignature, CryptoError):
                check(signature, signed)
                return True
    return False


def _claims(signature: Signature, digest: str) -> Iterable[tuple[bytes, bytes]]:
    """Return the signatures with their signed bytes, if those approve of this very manifest."""
    with contextlib.suppress(*_MALFORMED):
        content = msgspec.json.decode(signature.blob)
        if signature.detached is None:
            return _claims_in(content["dsseEnvelope"], digest)
        image = {name.lower(): value for name, value in content["critical"]["image"].items()}
        if image["docker-manifest-digest"] == digest:
            return [(base64.b64decode(signature.detached), signature.blob)]
    return []


def _claims_in(envelope: Any, digest: str) -> list[tuple[bytes, bytes]]:
    payload, (algorithm, value) = base64.b64decode(envelope["payload"]), digest.split(":")
    statement = msgspec.json.decode(payload)
    if (envelope["payloadType"], statement["predicateType"]) != (_STATEMENT, _APPROVAL):
        return []
    if not any(subject["digest"].get(algorithm) == value for subject in statement["subject"]):
        return []
    signed = b"DSSEv1 %d %b %d %b" % (len(_STATEMENT), _STATEMENT.encode(), len(payload), payload)
    return [(base64.b64decode(entry["sig"]), signed) for entry in envelope["signatures"]]


def _checks_of(name: str, pem: bytes) -> list[_Check]:
    """Return a check for each way to sign with this key, since cosign's releases differ in that."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, ec.EllipticCurvePublicKey):
        matching = {384: hashes.SHA384, 521: hashes.SHA512}.get(key.key_size, hashes.SHA256)
        return [
            functools.partial(key.verify, signature_algorithm=ec.ECDSA(algorithm()))
            for algorithm in {hashes.SHA256, matching}
        ]
    if isinstance(key, rsa.RSAPublicKey):
        return [
            functools.partial(key.verify, padding=padding.PKCS1v15(), algorithm=hashes.SHA256())
        ]
    if isinstance(key, ed25519.Ed25519PublicKey):
        return [key.verify, functools.partial(_check_prehashed, key.public_bytes_raw())]
    raise ComponentError(
        f"{name} in the Secret of verify is not an ECDSA, RSA or Ed25519 public key in PEM"
    )


def _check_prehashed(key: bytes, signature: bytes, signed: bytes) -> None:
    """Verify an Ed25519ph signature, which cosign 3 makes and `cryptography` cannot check."""
    from nacl import bindings

    state = bindings.crypto_sign_ed25519ph_state()
    bindings.crypto_sign_ed25519ph_update(state, signed)
    bindings.crypto_sign_ed25519ph_final_verify(state, signature, key)
