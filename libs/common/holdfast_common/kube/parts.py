"""Bytes of any size, stored in Secrets that are named `<stem>.0`, `<stem>.1` and so on."""

import base64

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import SECRETS, Json, Key

#: A Secret holds 1 MiB at most. Every part but the last is full, which tells a reader to go on.
PART_SIZE = 1_000_000
_MOST_PARTS = 512
_KEY = "content"


def split(stem: Key, data: bytes) -> dict[Key, bytes]:
    """Return the content of each part, by the key of its Secret."""
    return {
        Key(stem.namespace, f"{stem.name}.{at}"): data[start : start + PART_SIZE]
        for at, start in enumerate(range(0, len(data) + 1, PART_SIZE))
    }


def secret_of(metadata: Json, secret_type: str, part: bytes) -> Json:
    data = {_KEY: base64.b64encode(part).decode()}
    return {"metadata": metadata, "type": secret_type, "data": data}


def part_of(secret: Json) -> bytes:
    return base64.b64decode((secret.get("data") or {}).get(_KEY) or "")


async def read_parts(client: Client, stem: Key) -> list[Json]:
    """Read the Secrets of all parts, or return none if one is missing. Raises KubeError."""
    secrets: list[Json] = []
    for at in range(_MOST_PARTS):
        if not (secret := await client.find(SECRETS, Key(stem.namespace, f"{stem.name}.{at}"))):
            return []
        secrets.append(secret)
        if len(part_of(secret)) < PART_SIZE:
            break
    return secrets
