"""The collections under way, stored before each delete so that the next process can finish them."""

import asyncio
import enum
import zlib
from dataclasses import dataclass

import msgspec
import structlog

from holdfast_common.kube.objects import Entry, Key
from holdfast_common.protection.binding import Marks
from holdfast_common.protection.observer import Observer

log = structlog.get_logger()

#: How many of the objects that are next in turn a write takes along, and the size of their copies.
_MOST_AHEAD, _MOST_BYTES_AHEAD = 250, 256 << 10


class Stage(enum.Enum):
    """How far a collection has come."""

    #: The delete got no clear answer.
    SENT = enum.auto()
    #: It has not landed so far, though it still may.
    IN_DOUBT = enum.auto()
    DELETED = enum.auto()
    #: An earlier process may have deleted it, or a user. It waits for the usual release.
    HELD = enum.auto()
    #: Stripped, but another owner's finalizer keeps the object.
    LINGERING = enum.auto()
    GONE = enum.auto()


@dataclass
class Collected:
    """An object that we deleted, and what it takes to bring it back."""

    uid: str
    resource_version: str
    copy: bytes
    sent_at: float
    stage: Stage = Stage.SENT
    #: An earlier process began it, and has reported it if it came that far.
    inherited: bool = False
    restore_sent: bool = False
    restore_refused: bool = False


class _Row(msgspec.Struct, frozen=True, gc=False):
    """One object in the stored form, which later releases have to read."""

    key: Key
    uid: str
    resource_version: str
    copy: str


class Journal:
    """The record of the collections under way. It outlives iterations, so reloads lose none.

    It is stored whole. A write takes along the objects that are expected next, so a mass
    collection needs few writes. Without an observer to store it, it lives in memory alone.
    """

    def __init__(self, observer: Observer | None = None) -> None:
        self.records: dict[Key, Collected] = {}
        self._observer = observer
        self._loaded = False
        self._lock = asyncio.Lock()
        #: The objects that are likely to be deleted soon, in that order.
        self._expected: dict[Key, Entry[Marks]] = {}
        #: The objects whose delete waits for a write.
        self._due: dict[Key, _Row] = {}
        #: What is in the store for certain, however a write that is under way ends.
        self._stored: set[_Row] = set()
        self._last_write_failed = False

    def expect(self, entry: Entry[Marks]) -> None:
        self._expected[entry.key] = entry

    def stop_expecting(self, key: Key) -> None:
        self._expected.pop(key, None)

    async def store(self, entry: Entry[Marks]) -> None:
        """Store the object, unless it is stored. Add its record before the next `await`."""
        row = _row(entry)
        if row in self._stored:
            return
        self._due[entry.key] = row
        try:
            async with self._lock:
                await self._load()
                if row not in self._stored:
                    await self._write(self._rows())
        finally:
            del self._due[entry.key]

    async def refresh(self) -> None:
        """Take over what an earlier process left, and drop from the store what has ended."""
        async with self._lock:
            await self._load()
            rows = self._rows()
            outdated = not self._recorded() <= self._stored <= rows
            if outdated or self._last_write_failed:
                await self._write(rows)

    async def _load(self) -> None:
        if self._loaded or not self._observer:
            return
        rows, now = _decode(await self._observer.load_journal()), asyncio.get_running_loop().time()
        for row in rows:
            record = Collected(
                row.uid, row.resource_version, row.copy.encode(), now, inherited=True
            )
            self.records.setdefault(row.key, record)
        self._stored, self._loaded = rows, True

    async def _write(self, rows: set[_Row]) -> None:
        self._stored &= rows
        self._last_write_failed = True
        if self._observer:
            await self._observer.save_journal(_encode(rows))
        self._stored, self._last_write_failed = rows, False

    def _recorded(self) -> set[_Row]:
        return {
            _Row(key, record.uid, record.resource_version, record.copy.decode())
            for key, record in self.records.items()
        }

    def _rows(self) -> set[_Row]:
        rows, room = {*self._recorded(), *self._due.values()}, _MOST_BYTES_AHEAD
        for entry, _ in zip(self._expected.values(), range(_MOST_AHEAD), strict=False):
            if (room := room - len(entry.fields.copy)) < 0:
                break
            rows.add(_row(entry))
        return rows


def _row(entry: Entry[Marks]) -> _Row:
    return _Row(entry.key, entry.uid, entry.resource_version, entry.fields.copy.decode())


def _encode(rows: set[_Row]) -> bytes:
    return zlib.compress(msgspec.json.encode(rows), level=1) if rows else b""


def _decode(content: bytes) -> set[_Row]:
    try:
        return msgspec.json.decode(zlib.decompress(content), type=set[_Row]) if content else set()
    except (zlib.error, msgspec.DecodeError) as error:
        log.error("the journal of collections is damaged, and is ignored", error=str(error))
        return set()
