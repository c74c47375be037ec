"""Sending the next message or commit status of one Notifier."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from holdfast_notifier.chats import CHATS
from holdfast_notifier.commits import PENDING, CommitStatus, Place
from holdfast_notifier.forges import FORGES, Posting, path_on
from holdfast_notifier.listener import Listener
from holdfast_notifier.messages import message_of
from holdfast_notifier.sending import Credentials, NotDelivered, Sender

#: Up to this many notices are sent one by one. More are a burst.
_MOST_SINGLE = 3
#: These answers are about one repository or commit, and not about the server or the token.
_ABOUT_ONE = 400, 403, 404, 422
_LONGEST_BACKOFF = 60.0


def backoff(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF)


class _Refusal(NamedTuple):
    until: float
    times: int
    why: str


@dataclass
class Delivery:
    """Sends what one Notifier's ledger lacks, one request at a time."""

    type: str
    listener: Listener
    #: What follows the cluster's name in a status's context, to keep Notifiers apart.
    suffix: str
    #: The statuses that the forge has refused. Each waits by itself, so it holds up no other.
    refused: dict[Place, _Refusal] = field(default_factory=dict)
    #: Why some statuses are not posted, and how long until the next try.
    problem: NotDelivered | None = None

    @property
    def is_forge(self) -> bool:
        return self.type in FORGES

    @property
    def pause(self) -> float:
        return FORGES[self.type].pause if self.is_forge else CHATS[self.type].pause

    async def send_next(self, sender: Sender, credentials: Credentials) -> bool:
        """Send one request, and note that in the ledger. Returns False if none was due."""
        send = self._post_status if self.is_forge else self._send_message
        return await send(sender, credentials)

    async def _send_message(self, sender: Sender, credentials: Credentials) -> bool:
        ledger = self.listener.ledger
        is_burst = len(ledger.waiting) > _MOST_SINGLE or ledger.overflow
        notices, overflow = ledger.waiting[: None if is_burst else 1], Counter(ledger.overflow)
        if not notices and not overflow:
            return False
        message = message_of(notices, overflow, self.listener.cluster, self.listener.namespace)
        request = CHATS[self.type].request(message, credentials, time.time())
        await sender.post(request, credentials.authority)
        ledger.sent(notices, overflow)
        return True

    async def _post_status(self, sender: Sender, credentials: Credentials) -> bool:
        statuses, clock = self.listener.statuses(), asyncio.get_running_loop().time
        paths = {place: path_on(credentials.address, place.repository) for place in statuses}
        due = self._due({place: statuses[place] for place, path in paths.items() if path}, paths)
        self.refused = {place: found for place, found in self.refused.items() if place in due}
        free = (p for p in due if p not in self.refused or self.refused[p].until <= clock())
        if place := next(free, None):
            await self._post(place, due[place], sender, credentials)
        if soonest := min(self.refused.values(), default=None):
            wait = max(soonest.until - clock(), 0.1)
            self.problem = NotDelivered("DeliveryFailed", soonest.why, wait=wait)
        elif paths and not any(paths.values()):
            why = "no Component that it hears follows a repository at the Secret's address"
            self.problem = NotDelivered("UnknownRepository", why, wait=_LONGEST_BACKOFF / 4)
        else:
            self.problem = None
        return bool(place)

    def _due(
        self, statuses: dict[Place, CommitStatus], paths: dict[Place, str]
    ) -> dict[Place, Posting]:
        """List the statuses to post, and let the ledger forget the commits that are over."""
        ledger, due = self.listener.ledger, {}
        posted, ledger.statuses = ledger.statuses, {}
        for place, status in statuses.items():
            context = f"holdfast/{place.cluster or self.listener.cluster}{self.suffix}"
            posting = Posting(paths[place], place.commit, context, status)
            if state := posted.get(posting.name):
                ledger.statuses[posting.name] = state
            if state != status.state and not (status.is_past and state not in (None, PENDING)):
                due[place] = posting
        return due

    async def _post(
        self, place: Place, posting: Posting, sender: Sender, credentials: Credentials
    ) -> None:
        forge = FORGES[self.type]
        try:
            await sender.post(forge.request(posting, credentials), credentials.authority)
        except NotDelivered as error:
            if error.wait or error.status not in _ABOUT_ONE:
                raise
            if not (error.status == forge.repeats_pending and posting.status.state == PENDING):
                times = self.refused[place].times + 1 if place in self.refused else 1
                until = asyncio.get_running_loop().time() + backoff(times)
                self.refused[place] = _Refusal(until, times, f"for {place.repository}, {error}")
                return
        self.refused.pop(place, None)
        self.listener.ledger.statuses[posting.name] = posting.status.state
