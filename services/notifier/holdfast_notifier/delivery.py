"""Sending the next message or commit status of one Notifier."""

import time
from collections import Counter
from dataclasses import dataclass, field

from holdfast_notifier.chats import CHATS
from holdfast_notifier.commits import PENDING, Place
from holdfast_notifier.forges import FORGES, Posting, path_on
from holdfast_notifier.listener import Listener
from holdfast_notifier.messages import message_of
from holdfast_notifier.sending import Credentials, NotDelivered, Sender

#: Up to this many notices are sent one by one. More are a burst.
_MOST_SINGLE = 3


@dataclass
class Delivery:
    """Sends what one Notifier's ledger lacks, one request at a time."""

    type: str
    listener: Listener
    #: What follows the cluster's name in a status's context, to keep Notifiers apart.
    suffix: str
    #: How often each status has been refused. Those go last, so they hold up no other.
    refused: Counter[Place] = field(default_factory=Counter)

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
        message = message_of(notices, overflow, self.listener.cluster)
        request = CHATS[self.type].request(message, credentials, time.time())
        await sender.post(request, credentials.authority)
        del ledger.waiting[: len(notices)]  # more may have come meanwhile
        ledger.overflow = dict(Counter(ledger.overflow) - overflow)
        return True

    async def _post_status(self, sender: Sender, credentials: Credentials) -> bool:
        forge, ledger, due = FORGES[self.type], self.listener.ledger, []
        posted, ledger.statuses = ledger.statuses, {}
        for place, status in self.listener.statuses().items():
            if path := path_on(credentials.address, place.repository):
                context = f"holdfast/{place.cluster or self.listener.cluster}{self.suffix}"
                name = f"{path} {context} {place.commit}"
                if state := posted.get(name):
                    ledger.statuses[name] = state
                if state != status.state and not (status.is_past and state not in (None, PENDING)):
                    due.append((place, name, Posting(path, place.commit, context, status)))
        self.refused = Counter({place: self.refused[place] for place, _, _ in due})
        if not due:
            return False
        place, name, posting = min(due, key=lambda found: self.refused[found[0]])
        try:
            await sender.post(forge.request(posting, credentials), credentials.authority)
        except NotDelivered as error:
            is_repeat = error.status and error.status == forge.repeats_pending
            if not (is_repeat and posting.status.state == PENDING):
                self.refused[place] += 1
                raise
        ledger.statuses[name] = posting.status.state
        return True
