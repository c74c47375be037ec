"""The chat: a Notifier's server that is sometimes away, and Components that break and recover."""

import time

from tests.chaos.workload.actor import Actor
from tests.support.deployed import Deployer, config_map
from tests.support.notifying import Inbox, add_notifier

WATCHED = [f"watched{each}" for each in range(4)]
#: It is left broken at the end, and the others are mended.
LEFT_BROKEN = WATCHED[0]


class Chat(Actor):
    services, share, namespace = ("notifier", "component-reconciler"), 0.015, "chat"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.inbox, self._deployer, self._back_at = Inbox(), Deployer(self.api), 0.0
        add_notifier(self.api, self.inbox.url)
        for name in WATCHED:
            self._deployer.deploy(config_map(name), name=name)

    def weights(self):
        if time.monotonic() > self._back_at:
            self.inbox.refusal = None
        return {self._publish: 12, self._refuse: 1}

    def let_go(self):
        self.inbox.refusal = None
        for name in WATCHED:
            self._publish(name, broken=name == LEFT_BROKEN)

    def close(self):
        self.inbox.close()

    def _publish(self, name=None, broken=False):
        if not name:
            name, broken = self._random.choice(WATCHED), self._random.random() < 0.4
        serial = str(next(self._serial))
        files = {"all.yaml": f"[{serial}"} if broken else None
        return self._deployer.publish(config_map(name, serial), name=name, files=files)

    def _refuse(self):
        self.inbox.refusal, self._back_at = (503, {}), time.monotonic() + 2
        return True
