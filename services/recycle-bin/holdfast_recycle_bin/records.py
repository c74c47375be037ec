"""What the bin records of a deletion, and the format in which it is stored.

A *batch* is the content of one Secret, or of several if it is large. It is MessagePack, and lists
*chunks*. A chunk has records and their objects, compressed apart, so a listing reads no object.
"""

import zlib
from collections.abc import Sequence
from typing import Literal, TypeVar

import msgspec

from holdfast_common.kube import codec
from holdfast_common.kube.objects import Json, Key, Resource

REQUESTED, TERMINATING, DELETED = "Requested", "Terminating", "Deleted"
#: No chunk that the service writes comes near this size when it is decompressed.
_LARGEST = 64 << 20

T = TypeVar("T")


class Damaged(Exception):
    """A batch or chunk cannot be read. The text quotes nothing from it."""


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """One step in the deletion of one object. Later releases must go on reading it."""

    #: Admission has seen a DELETE, the object has a deletion timestamp, or it is gone.
    event: str
    uid: str
    #: When the service saw it, in seconds since the epoch.
    at: float
    #: Who asked. Only a request has this, and it has none of the later fields.
    user: str = ""
    api_version: str = ""
    plural: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    #: The resourceVersion, which orders events across kinds, also those that were read late.
    version: int = 0
    created: str = ""
    #: The UIDs of the objects whose deletion takes this one along.
    owners: tuple[str, ...] = ()
    #: The deletion timestamp of a Namespace or CRD that may have lost contents by now. If there is
    #: no earlier record of it, the start of its deletion was missed.
    emptied_since: float = 0.0

    @property
    def resource(self) -> Resource:
        return Resource(self.api_version, self.plural, self.kind, bool(self.namespace))

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class Chunk(msgspec.Struct, frozen=True):
    """Records, and an object for each, as two JSON lists that zlib has compressed."""

    records: bytes
    objects: bytes

    @classmethod
    def of(cls, entries: Sequence[tuple[Record, bytes]]) -> "Chunk":
        """Build a chunk from records and the JSON of their objects."""
        records = msgspec.json.encode([record for record, _ in entries])
        objects = b"[%b]" % b",".join(obj for _, obj in entries)
        return cls(zlib.compress(records), zlib.compress(objects))

    def read_records(self) -> list[Record]:
        return unpack(self.records, list[Record])

    def read_objects(self) -> list[Json | None]:
        return unpack(self.objects, list[Json | None])


class _Batch(msgspec.Struct):
    format: Literal["v1"]
    chunks: list[Chunk]


def encode_object(obj: Json | None) -> bytes:
    try:
        return codec.encode(obj)
    except RecursionError:
        return b"null"


def encode_batch(chunks: Sequence[Chunk]) -> bytes:
    return msgspec.msgpack.encode(_Batch("v1", list(chunks)))


def decode_batch(data: bytes) -> list[Chunk]:
    try:
        return msgspec.msgpack.decode(data, type=_Batch).chunks
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Damaged("it is cut short, changed, or of a later release") from None


def unpack(data: bytes, shape: type[T]) -> T:
    """Decode compressed JSON. Raises Damaged."""
    try:
        text = (stream := zlib.decompressobj()).decompress(data, _LARGEST)
        if not stream.eof:
            raise Damaged("it is cut short, or larger than the limit of 64 MiB")
        return msgspec.json.decode(text, type=shape)
    except (zlib.error, msgspec.DecodeError, UnicodeError, RecursionError):
        raise Damaged("its content has been changed") from None
