"""Keeping the content of a set's revisions in Secrets, for rollbacks and for new members.

A template may have values that are not for everyone who can list other kinds. The status vouches
for each Secret by its digest, so the right to write Secrets is not enough to change a member.
"""

import base64
import contextlib
from collections.abc import Collection

import msgspec

from holdfast_common import Key, NotFound
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import SECRETS, Json, key_of
from holdfast_component_reconciler.api.names import OPERATOR, SET, SET_REVISION_TYPE
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sets.expansion import Content

_PREFIX = "holdfast-set."
_LARGEST = 1_000_000


def is_stored_content(secret: Key) -> bool:
    return secret.name.startswith(_PREFIX)


def _place(key: Key, digest: str) -> Key:
    return key._replace(name=f"{_PREFIX}{key.name}.{digest[:16]}")


async def save(client: Client, owner: Json, content: Content) -> None:
    key, encoded = key_of(owner), msgspec.json.encode(content)
    if len(encoded) > _LARGEST:
        raise ComponentError("its template and its generators' results pass the limit of 1 MB")
    reference = {name: owner[name] for name in ("apiVersion", "kind")}
    reference |= {"name": key.name, "uid": owner["metadata"]["uid"]}
    metadata = {"labels": {SET: key.name}, "ownerReferences": [reference]}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": _place(key, content.digest)._asdict() | metadata,
        "type": SET_REVISION_TYPE,
        "data": {"content": base64.b64encode(encoded).decode()},
    }
    await client.apply(SECRETS, secret, field_manager=OPERATOR)


async def load(client: Client, key: Key, digest: str) -> Content | None:
    """Return the content with this digest, or None if it is gone or was changed."""
    secret = await client.find(SECRETS, _place(key, digest)) or {}
    try:
        content = msgspec.json.decode(base64.b64decode(secret["data"]["content"]), type=Content)
    except (KeyError, msgspec.DecodeError):
        return None
    return content if content.digest == digest else None


async def sweep(client: Client, key: Key, kept: Collection[str]) -> None:
    """Delete the set's Secrets, except those with these digests."""
    places = {_place(key, digest) for digest in kept}
    selection = Selection(
        key.namespace, f"{SET}={key.name}", f"type={SET_REVISION_TYPE}", metadata_only=True
    )
    for secret in [secret async for secret in client.items(SECRETS, selection)]:
        if key_of(secret) not in places:
            with contextlib.suppress(NotFound):
                uid = secret["metadata"]["uid"]
                await client.delete(SECRETS, key_of(secret), uid=uid, resource_version=None)
