"""The work queue and its workers, on a virtual clock."""

import asyncio
import contextlib
import itertools
import random

import pytest
from prometheus_client import CollectorRegistry

from holdfast_common.kube.errors import Conflict, TooManyRequests
from holdfast_common.runtime.controller import Controller
from holdfast_common.runtime.metrics import RuntimeMetrics
from holdfast_common.runtime.queue import WorkQueue
from holdfast_common.runtime.results import Parked, Requeue, RetryLater, TerminalError

pytestmark = pytest.mark.looptime


def now():
    return asyncio.get_running_loop().time()


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def metrics(registry):
    return RuntimeMetrics(registry).for_controller("test")


@contextlib.asynccontextmanager
async def running(reconcile, metrics, keys=("a",), workers=4, **options):
    controller = Controller("test", reconcile, lambda: keys, metrics, workers=workers, **options)
    task = asyncio.create_task(controller.run())
    await asyncio.sleep(0)
    yield controller
    assert not task.done()
    task.cancel()


async def gaps_between_calls(outcomes, metrics, **options):
    times, remaining = [], iter(outcomes)

    async def reconcile(key):
        times.append(now())
        outcome = next(remaining, None)
        if isinstance(outcome, Exception):
            raise outcome
        if isinstance(outcome, Parked):
            controller.enqueue(key)
        return outcome

    async with running(reconcile, metrics, **options) as controller:
        await asyncio.sleep(10_000)
    return [round(b - a, 4) for a, b in itertools.pairwise(times)]


async def test_keys_are_held_once_and_fresh_ones_overtake_the_backlog(metrics):
    queue = WorkQueue(metrics.queue)
    for key in "abc":
        queue.add(key, backlog=True)
    for key in "xcx":
        queue.add(key)
    queue.add("x", backlog=True)
    assert [await queue.get() for _ in range(len(queue))] == list("xcab")


async def test_the_earliest_delay_wins(metrics):
    queue, start = WorkQueue(metrics.queue), now()
    for delay in (30, 10, 20):
        queue.add_after("a", delay)
    queue.done(await queue.get())
    assert now() - start == pytest.approx(10)
    await asyncio.sleep(100)
    assert len(queue) == 0


async def test_backoff_doubles_from_5_ms_to_1000_s_and_success_resets_it(metrics):
    gaps = await gaps_between_calls([ValueError()] * 20 + [Requeue(7), ValueError()], metrics)
    assert gaps == [*(round(0.005 * 2**n, 4) for n in range(18)), 1000, 1000, 7, 0.005]


async def test_each_outcome_has_its_own_schedule_and_count(metrics, registry):
    throttled = TooManyRequests(429, "slow down")
    throttled.retry_after = 3
    outcomes = [
        Conflict(409, ""),
        Parked(),
        throttled,
        RetryLater("", 9),
        KeyError(),
        TerminalError(),
    ]
    assert await gaps_between_calls(outcomes, metrics) == [0.005, 0, 3, 9, 0.02]

    def value(name, **labels):
        return registry.get_sample_value(
            f"controller_runtime_{name}", {"controller": "test", **labels}
        )

    assert value("reconcile_total", result="requeue") == 2
    assert value("reconcile_total", result="error") == value("reconcile_errors_total") == 4
    assert value("reconcile_panics_total") == value("terminal_reconcile_errors_total") == 1


async def test_resync_repeats_with_jitter(metrics):
    gaps = await gaps_between_calls([], metrics, sync_period=1000)
    assert len(gaps) >= 9 and all(900 <= gap <= 1100 for gap in gaps)


async def test_a_reconcile_past_its_timeout_is_cut_off_and_retried(metrics, registry):
    async with running(lambda key: asyncio.sleep(1000), metrics, timeout=10):
        await asyncio.sleep(25)
    labels = {"controller": "test"}
    assert registry.get_sample_value("controller_runtime_reconcile_timeouts_total", labels) == 2


@pytest.mark.parametrize("seed", range(10))
async def test_keys_run_in_parallel_never_twice_at_once_and_no_event_is_lost(metrics, seed):
    rng, active, last_added, last_started, busiest = random.Random(seed), set(), {}, {}, []

    async def reconcile(key):
        busiest.append(None if key in active else len(active) + 1)
        active.add(key)
        last_started[key] = now()
        await asyncio.sleep(rng.uniform(0, 3))
        active.remove(key)

    async with running(reconcile, metrics, keys=()) as controller:
        for _ in range(200):
            controller.enqueue(key := rng.randrange(8))
            last_added[key] = now()
            await asyncio.sleep(rng.uniform(0, 0.3))
        await asyncio.sleep(100)
    assert None not in busiest and max(busiest) == 4
    assert all(last_started[key] >= added for key, added in last_added.items())


async def test_a_drain_finishes_running_and_unfinished_work_and_starts_no_other(metrics):
    done, unfinished = [], {"u"}

    async def reconcile(key):
        await asyncio.sleep(5)
        done.append(key)
        if done.count("u") == 2:
            unfinished.clear()
        return Requeue(1)

    async with running(
        reconcile, metrics, keys="abc", workers=1, unfinished=lambda: unfinished
    ) as controller:
        await asyncio.sleep(1)
        await controller.drain(for_good=True)
    assert done == ["a", "u", "u"]
