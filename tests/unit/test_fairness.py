"""Sharing workers and connections between namespaces and servers, on a virtual clock."""

import asyncio
import contextlib
import gc
import random
from collections import Counter

import pytest
import structlog
from prometheus_client import CollectorRegistry

from holdfast_common import Key
from holdfast_common.kube import stall
from holdfast_common.kube.errors import NoReply
from holdfast_common.kube.fair_slots import FairSlots
from holdfast_common.runtime.controller import Controller
from holdfast_common.runtime.fair_queue import FairQueue
from holdfast_common.runtime.metrics import RuntimeMetrics
from tests.support.waiting import until

pytestmark = pytest.mark.looptime

WORKERS = 4
#: By then, each of 100 dead keys has given way twice.
ALL_SORTED = 35


def now():
    return asyncio.get_running_loop().time()


class Fleet:
    """A key's name begins with how its reconcile goes: dead, slow, busy or well."""

    def __init__(self, server_of):
        metrics = RuntimeMetrics(CollectorRegistry()).for_controller("test")
        queue = FairQueue(metrics.queue, WORKERS, server_of)
        self.controller = Controller(
            "test", self._reconcile, tuple, metrics, workers=WORKERS, queue=queue
        )
        self.running, self.most, self.ended, self.mended = set(), 0, {}, set()

    def add(self, namespace, kind, count):
        keys = [Key(namespace.format(at), f"{kind}{at}") for at in range(count)]
        for key in keys:
            self.controller.enqueue(key)
        return keys

    async def time_of(self, key, patience=1):
        began = now()
        self.ended.pop(key, None)
        self.controller.start_afresh(key)
        await asyncio.sleep(patience)
        return self.ended[key] - began

    async def _reconcile(self, key):
        assert key not in self.running
        self.running.add(key)
        self.most = max(self.most, len(self.running))
        kind = "well" if key in self.mended else key.name[:4]
        try:
            async with stall.interruptible():
                with stall.working_locally() if kind == "busy" else contextlib.nullcontext():
                    await asyncio.sleep({"dead": 30, "busy": 30, "slow": 2, "well": 0.1}[kind])
        finally:
            self.running.remove(key)
        self.ended[key] = now()
        if kind == "dead":
            raise NoReply("no answer")


@contextlib.asynccontextmanager
async def fleet_of(server_of=lambda _: None):
    fleet = Fleet(server_of)
    task = asyncio.create_task(fleet.controller.run())
    await asyncio.sleep(0)
    yield fleet
    assert not task.done()
    assert fleet.most <= 2 * (WORKERS + 2)
    task.cancel()


@pytest.mark.parametrize("kind", ["well", "slow"])
async def test_a_worker_keeps_nothing_of_its_earlier_reconciles(kind):
    def alive():
        gc.collect()
        return sum(
            type(each) is stall.ReconcileSlot and each.tenant == kind for each in gc.get_objects()
        )

    async with fleet_of() as fleet:
        keys = fleet.add(kind, kind, 200)
        await asyncio.sleep(200)
        assert fleet.ended.keys() == set(keys)
        assert alive() <= 2 * (WORKERS + 2)


async def test_work_after_silence_is_logged_as_its_reconciles_but_is_no_answer_to_it():
    seen = []

    async def explain():
        seen.append((structlog.contextvars.get_contextvars()["key"], stall.current.get()))

    turn = stall.ReconcileSlot("ours", slow=False, on_stall=lambda: None)
    stall.current.set(turn)
    with structlog.contextvars.bound_contextvars(key="ours/app"):
        async with stall.after_silence(explain):
            await asyncio.sleep(5)
    turn.end()
    ((key, holder),) = seen
    assert key == "ours/app"
    assert holder not in (None, turn)


@pytest.mark.parametrize("namespace", ["ours", "other", "other{}"])
async def test_a_dead_server_keeps_no_healthy_key_waiting(namespace):
    async with fleet_of() as fleet:
        began, dead = now(), fleet.add(namespace, "dead", 100)
        await asyncio.sleep(16)  # each has had its first try
        while now() - began < ALL_SORTED:
            assert await fleet.time_of(Key("ours", "well")) < 0.75
        for _ in range(9):
            assert await fleet.time_of(Key("ours", "well"), 7) == pytest.approx(0.1)
        assert len(fleet.ended.keys() & dead) >= 2 * WORKERS


@pytest.mark.parametrize(("kind", "namespace"), [("busy", "a"), ("dead", "a"), ("dead", "ours")])
async def test_a_worker_is_free_at_once_for_another_namespace_or_server(kind, namespace):
    async with fleet_of(lambda key: key.name[:4]) as fleet:
        fleet.add(namespace, kind, 100)
        await asyncio.sleep(0.01)
        assert await fleet.time_of(Key("ours", "well")) == pytest.approx(0.1)


@pytest.mark.parametrize("namespace", ["ours", "other"])
async def test_a_distant_server_does_not_wait_behind_a_dead_one(namespace):
    async with fleet_of(lambda key: key.name[:4]) as fleet:
        fleet.add(namespace, "dead", 100)
        await asyncio.sleep(1)
        assert await fleet.time_of(Key("ours", "slow"), 3) == pytest.approx(2)


async def test_naming_many_servers_gains_a_namespace_only_one_worker():
    async with fleet_of(lambda key: key.name) as fleet:
        fleet.add("other", "busy", 100)
        await asyncio.sleep(5)
        assert len(fleet.running) == WORKERS + 1
        assert await fleet.time_of(Key("ours", "well")) == pytest.approx(0.1)


async def test_a_key_that_was_mended_or_is_only_slow_does_not_wait_behind_the_dead():
    async with fleet_of() as fleet:
        dead = fleet.add("ours", "dead", 100)
        await asyncio.sleep(ALL_SORTED)
        last = next(each for each in reversed(dead) if each not in fleet.running)
        fleet.mended.add(last)
        assert await fleet.time_of(last) == pytest.approx(0.1)
        await fleet.time_of(slow := Key("ours", "slow"), 3)
        began = now()
        fleet.controller.enqueue(slow)
        await asyncio.sleep(3)
        assert fleet.ended[slow] - began == pytest.approx(2)


async def test_one_late_answer_does_not_put_a_key_behind_the_dead():
    async with fleet_of() as fleet:
        fleet.add("ours", "dead", 40)
        await asyncio.sleep(0.1)
        fleet.controller.enqueue(unlucky := Key("ours", "slow"))
        fleet.add("ours", "dead-too", WORKERS)
        await until(lambda: unlucky in fleet.running)
        fleet.mended.add(unlucky)
        await asyncio.sleep(1)
        assert unlucky not in fleet.running | fleet.ended.keys(), "it gave way"
        await asyncio.sleep(10)
        assert unlucky in fleet.ended


async def test_one_namespace_has_as_many_workers_as_are_configured():
    async with fleet_of() as fleet:
        keys = fleet.add("ours", "well", 40)
        await asyncio.sleep(1.01)
        assert (set(fleet.ended), fleet.most) == (set(keys), WORKERS)


@pytest.mark.parametrize("seed", range(5))
async def test_no_key_is_lost_however_they_come(seed):
    chance, asked = random.Random(seed), {}
    async with fleet_of(lambda _: chance.randrange(3)) as fleet:
        for _ in range(200):
            kind = chance.choice(["dead", "slow", "busy", "well"])
            key = Key(chance.choice("abc"), f"{kind}{chance.randrange(4)}")
            if chance.random() < 0.3:
                fleet.controller.start_afresh(key)
            else:
                fleet.controller.enqueue(key, backlog=chance.random() < 0.3)
            asked[key] = now()
            await asyncio.sleep(chance.random() / 4)
        fleet.mended.update(asked)
        await asyncio.sleep(100)
        assert all(fleet.ended[key] > at for key, at in asked.items())


@pytest.mark.parametrize("seed", range(5))
async def test_slots_are_neither_exceeded_nor_lost_when_holders_are_cancelled(seed):
    chance, slots, held = random.Random(seed), FairSlots(3, reserve=1), Counter()

    async def use(holder):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(chance.randrange(30)):
                await slots.acquire(holder)
                held[holder] += 1
                try:
                    assert held.total() <= 4 and held[holder] <= 3
                    await asyncio.sleep(chance.randrange(3))
                finally:
                    held[holder] -= 1
                    slots.release(holder)

    await asyncio.gather(*(use(chance.choice("aaabc")) for _ in range(100)))
    assert [slots.try_acquire(each) for each in "aaaabc"] == [True] * 3 + [False, True, False]
