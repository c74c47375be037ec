"""What overwrite repair remembers across iterations, and what the engine asks of it."""

import cachetools

from holdfast_common import Key
from holdfast_common.kube.objects import Entry, Json
from holdfast_common.protection.binding import Marks
from holdfast_component_gc.journal_store import JournalStore
from holdfast_component_gc.keep_record import KeepRecord
from holdfast_component_gc.overwrites import Keep, Observed, keep_of, observe

#: A finalizer that goes this close to the last version was taken for that reason, not by a user.
_SAME_OCCASION = 30.0
#: The API server gives up on a request after a minute, and a stalled watch is replaced by then.
_OWN_WRITE_LIFE = 180.0
_MOST_RECENT = 100_000


class RepairState:
    """The memory of overwrite repair, which is also the rule's `Observer`."""

    def __init__(self) -> None:
        #: Both are set once this process runs the rule, and may write.
        self.record: KeepRecord | None = None
        self.journal: JournalStore | None = None
        #: The UIDs of the Components that we have released or collected.
        self.let_go = cachetools.TTLCache[str, bool](_MOST_RECENT, _OWN_WRITE_LIFE)
        #: By UID, when another writer took the finalizer.
        self.stripped = cachetools.TTLCache[str, float](_MOST_RECENT, _SAME_OCCASION)
        #: The Components whose last version has just gone.
        self.emptied = cachetools.TTLCache[Key, bool](_MOST_RECENT, _SAME_OCCASION)
        #: The copies of terminating Components that went while they had our finalizer.
        self.vanished: dict[Key, Json] = {}

    def observe(self, obj: Json) -> Observed:
        return observe(obj)

    async def vetoes_collection(self, entry: Entry[Marks]) -> bool:
        if not self.record:
            return False
        await self.record.load()
        kept = self.record.get(entry.key)
        return bool(kept and kept.uid == entry.uid) and keep_of(entry.fields.observed) is Keep.BLANK

    def letting_go(self, uid: str) -> None:
        self.let_go[uid] = True

    async def load_journal(self) -> bytes:
        assert self.journal
        return await self.journal.load()

    async def save_journal(self, content: bytes) -> None:
        assert self.journal
        await self.journal.save(content)
