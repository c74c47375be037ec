"""Compressing what is stored, and keeping it in memory."""

import hashlib
import zlib
from collections import OrderedDict
from collections.abc import Collection
from typing import TypeVar

import msgspec

from holdfast_common import Key
from holdfast_common.concurrency import in_thread
from holdfast_component_reconciler.api.revision import Blob

_SMALL = 1 << 14  # work on more bytes than this is worth a thread

T = TypeVar("T")


def blob_of(data: bytes) -> Blob:
    return Blob(hashlib.sha256(data).hexdigest(), data)


async def pack(value: object) -> Blob:
    encoded = msgspec.json.encode(value)
    small = len(encoded) < _SMALL
    return blob_of(zlib.compress(encoded) if small else await in_thread(zlib.compress, encoded))


async def unpack(blob: Blob, shape: type[T]) -> T:
    def decode() -> T:
        return msgspec.json.decode(zlib.decompress(blob.data), type=shape)

    return decode() if len(blob.data) < _SMALL else await in_thread(decode)


class BlobCache:
    """Holds each Component's blobs by role, and drops those of the longest unused Components."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        self._blobs: OrderedDict[Key, dict[str, Blob]] = OrderedDict()
        #: Components whose revision has no other copy. They are never dropped.
        self.irreplaceable: set[Key] = set()

    def get(self, key: Key, role: str) -> Blob | None:
        return self._blobs.get(key, {}).get(role)

    def roles(self, key: Key) -> Collection[str]:
        return self._blobs.get(key, {}).keys()

    def find(self, key: Key, digest: str) -> Blob | None:
        if key not in self._blobs:
            return None
        self._blobs.move_to_end(key)
        return next((blob for blob in self._blobs[key].values() if blob.digest == digest), None)

    def put(self, key: Key, role: str, blob: Blob) -> None:
        self.drop(key, [role])
        self._blobs.setdefault(key, {})[role] = blob
        self._blobs.move_to_end(key)
        self._size += len(blob.data)
        while self._size > self._capacity:
            spare = (
                other for other in self._blobs if other != key and other not in self.irreplaceable
            )
            if (oldest := next(spare, None)) is None:
                return
            self.forget(oldest)

    def drop(self, key: Key, roles: Collection[str]) -> None:
        own = self._blobs.get(key, {})
        self._size -= sum(len(own.pop(role).data) for role in roles if role in own)

    def forget(self, key: Key) -> None:
        self.drop(key, list(self._blobs.get(key, ())))
        self._blobs.pop(key, None)
        self.irreplaceable.discard(key)
