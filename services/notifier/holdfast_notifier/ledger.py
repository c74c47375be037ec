"""What a Notifier has told and has yet to tell. It is kept in the Notifier's status."""

import base64
import zlib
from collections import Counter

import msgspec

from holdfast_notifier.news import Mark
from holdfast_notifier.subjects import Revision

WORST_FIRST = (
    "Failed",
    "RolledBack",
    "AwaitingApproval",
    "Retained",
    "Drift",
    "Recovered",
    "Deployed",
)
#: Further notices are only counted, and told in a summary.
MOST_WAITING = 100
_LARGEST_UNPACKED = 32 << 20


class Notice(msgspec.Struct, frozen=True, rename="camel"):
    """One event of one Component or set, with all that a message says about it."""

    event: str
    kind: str
    namespace: str
    name: str
    cluster: str
    time: str
    running: Revision
    #: The revision that has failed, or that awaits approval.
    revision: Revision
    cause: str
    command: str

    @property
    def subject(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name


class Ledger(msgspec.Struct, tag="v1", tag_field="format", rename="camel"):
    """A Notifier's memory. Later releases must go on reading it, so a new field needs a default."""

    #: The generation of the Notifier that `since` is for.
    generation: int
    since: str
    #: By `NAMESPACE/NAME`, with `set/` before a set's name.
    marks: dict[str, Mark] = {}
    waiting: list[Notice] = []
    #: For each event, how many more notices wait.
    overflow: dict[str, int] = {}
    #: The state that each commit has been given, by repository, context and commit.
    statuses: dict[str, str] = {}
    #: Nothing is sent before this time, in seconds since the epoch, since the server has said so.
    not_before: float = 0.0

    def add(self, notice: Notice) -> None:
        """Add a notice. If too many wait, one that is out of date or mildest is only counted."""
        self.waiting.append(notice)
        if len(self.waiting) > MOST_WAITING:
            last = {each.subject: each for each in self.waiting}
            dropped = max(
                self.waiting,
                key=lambda each: (last[each.subject] is not each, WORST_FIRST.index(each.event)),
            )
            self.waiting.remove(dropped)
            self.overflow[dropped.event] = self.overflow.get(dropped.event, 0) + 1

    def sent(self, notices: list[Notice], overflow: Counter[str]) -> None:
        """Forget what has been sent. More may have come meanwhile, and pushed some of it out."""
        for notice in notices:
            if notice in self.waiting:
                self.waiting.remove(notice)
            else:
                overflow[notice.event] += 1
        self.overflow = dict(Counter(self.overflow) - overflow)

    def encode(self) -> str:
        return base64.b64encode(zlib.compress(msgspec.json.encode(self))).decode()

    @classmethod
    def decode(cls, text: str) -> "Ledger | None":
        """Parse a ledger, or return None for a missing or damaged one."""
        try:
            unpacked = zlib.decompressobj().decompress(base64.b64decode(text), _LARGEST_UNPACKED)
            return msgspec.json.decode(unpacked, type=cls)
        except (ValueError, zlib.error, msgspec.DecodeError):
            return None
