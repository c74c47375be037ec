"""A service with one safeguard taken out, to show that the checker notices."""

import asyncio
import math
import sys

from holdfast_cli.catalog import SERVICES
from holdfast_common import finalizers
from holdfast_common.kube.objects import entry_of
from holdfast_common.refcount.census import Count
from holdfast_common.refcount.collector import Collector
from holdfast_common.refcount.reconciler import Reconciler
from holdfast_common.refcount.shared_reads import Answer
from holdfast_common.runtime.election import Elector
from holdfast_component_reconciler.reporting import lifecycle


def _without_live_count():
    Reconciler._confirm_unused = lambda *_: Answer(Count([]), math.inf)


def _without_guard():
    async def write(client, resource, entry, names):
        patch = {"metadata": {"finalizers": names}}
        return entry_of(await client.merge_patch(resource, entry.key, patch), None)

    finalizers._write = write


def _without_restore():
    async def restore(*_):
        pass

    Collector._restore = restore


def _without_pin():
    lifecycle.pin = lambda *_, **__: None


def _without_deadline():
    async def keep_renewing(self):
        while True:
            await asyncio.sleep(self._timing.retry_period)
            await self._attempt()

    Elector._keep_renewing = keep_renewing
    Elector.leading = property(lambda self: self._deadline > -math.inf)


#: Each with the kind of violation that it must cause.
MUTANTS = {
    "no-live-count": (_without_live_count, "released in use"),
    "no-guard": (_without_guard, "foreign finalizer"),
    "no-restore": (_without_restore, "version orphaned"),
    "no-pin": (_without_pin, "pin left"),
    "no-deadline": (_without_deadline, "late write"),
}

if __name__ == "__main__":
    MUTANTS[sys.argv[1]][0]()
    sys.exit(SERVICES[sys.argv[2]].main(sys.argv[3:]))
