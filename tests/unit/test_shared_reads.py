"""Safety rule 2 on a virtual clock: one read may serve many keys, but only fresh ones."""

import asyncio
import contextlib
import random

import pytest

from holdfast_common.kube.errors import KubeError
from holdfast_common.protection.shared_reads import SharedReads

pytestmark = pytest.mark.looptime


def now():
    return asyncio.get_running_loop().time()


@contextlib.asynccontextmanager
async def shared(duration=lambda keys: 1.0, lane_of=lambda key: None):
    """Each answer is the time at which its read began."""
    woken, batches = asyncio.Queue(), []

    async def read(keys):
        began = now()
        batches.append(set(keys))
        await asyncio.sleep(duration(keys))
        return dict.fromkeys(keys, began)

    reads = SharedReads(read, lane_of, woken.put_nowait)
    task = asyncio.create_task(reads.run())
    yield reads, woken, batches
    task.cancel()


async def test_a_key_that_asks_during_a_read_waits_for_the_next():
    async with shared() as (reads, woken, batches):
        assert reads.ask("a", 1) is reads.ask("b", 1) is None
        await asyncio.sleep(0.5)
        assert reads.ask("late", 1) is None
        for key in ("a", "b", "late"):
            assert await woken.get() == key and reads.ask(key, 1)
        assert batches == [{"a", "b"}, {"late"}]


async def test_an_answer_is_void_when_old_forgotten_or_about_something_else():
    async with shared() as (reads, _, _):
        for key in "abc":
            reads.ask(key, "uid-1")
        await asyncio.sleep(1.5)
        held = reads.ask("a", "uid-1")
        assert held.recent
        reads.forget("a")
        assert not held.recent
        assert reads.ask("b", "uid-2") is None
        assert reads.ask("c", "uid-1").recent
        await asyncio.sleep(5)
        assert reads.ask("c", "uid-1") is None


async def test_a_failed_or_slow_lane_affects_only_itself():
    def duration(keys):
        if "broken" in keys:
            raise KubeError("down")
        return 1000 if "slow" in keys else 0.1

    async with shared(duration, lane_of=str) as (reads, _, _):
        for key in ("slow", "broken", "fine"):
            reads.ask(key, 1)
        await asyncio.sleep(1)
        assert reads.ask("fine", 1) and reads.ask("slow", 1) is None
        with pytest.raises(KubeError, match="down"):
            reads.ask("broken", 1)


@pytest.mark.parametrize("seed", range(10))
async def test_no_answer_comes_from_a_read_older_than_its_question(seed):
    rng, asked, answers = random.Random(seed), {}, 0
    async with shared(lambda keys: rng.uniform(0, 0.5), lambda key: key % 2) as (reads, _, _):
        for _ in range(500):
            key = rng.randrange(6)
            if rng.random() < 0.2:
                reads.forget(key)
                asked.pop(key, None)
            elif answer := reads.ask(key, 1):
                assert asked[key] <= answer.value and now() - answer.value <= 2.5
                answers += 1
            else:
                asked.setdefault(key, now())
            await asyncio.sleep(rng.uniform(0, 0.2))
    assert answers > 20


async def test_reading_stays_linear_in_a_mass_deletion():
    """A read takes as long as there are objects; so does working off its answers."""

    async def objects_read(count):
        async with shared(lambda keys: count / 4000) as (reads, woken, batches):
            left = set(range(count))
            for key in left:
                reads.ask(key, 1)
            while left:
                if (key := await woken.get()) in left and reads.ask(key, 1):
                    left.remove(key)
                    await asyncio.sleep(0.004)
            return len(batches) * count

    assert await objects_read(20_000) <= 12 * await objects_read(2000)


async def work_off(reads, woken, count, oldest):
    """Returns how often the keys had to ask."""
    left, asked = set(range(count)), count
    for key in left:
        reads.ask(key, 1)
    while left:
        asked += 1
        if answer := reads.ask(key := await woken.get(), 1):
            assert now() - answer.value < oldest
            left.remove(key)
            await asyncio.sleep(0.005)
    return asked


@pytest.mark.parametrize(("duration", "oldest"), [(0.01, 2.01), (1, 5)])
async def test_a_long_row_of_answers_stays_fresh_without_asking_again(duration, oldest):
    async with shared(lambda keys: duration) as (reads, woken, _):
        assert await work_off(reads, woken, 3000, oldest) == 2 * 3000


async def test_reading_ends_when_nobody_fetches_the_answers():
    async with shared(lambda keys: 0.01) as (reads, woken, batches):
        for key in range(10):
            reads.ask(key, 1)
        assert reads.ask(await woken.get(), 1)
        await asyncio.sleep(60)
        assert batches == [set(range(10)), set(range(1, 10))]


async def test_an_answer_fetched_during_its_renewal_can_still_be_voided():
    async with shared(lambda keys: 0.5) as (reads, woken, batches):
        reads.ask("a", 1), reads.ask("b", 1)
        assert reads.ask(await woken.get(), 1)
        await asyncio.sleep(1)
        held = reads.ask("b", 1)
        assert held and batches[1:] == [{"b"}]
        await asyncio.sleep(0.4)
        reads.forget("b")
        assert held.expires < 0


@pytest.mark.parametrize(("count", "answered_at"), [(3, 15.0), (2000, 6.1)])
async def test_only_a_flood_of_questions_cuts_the_pause_short(count, answered_at):
    async with shared(lambda keys: 3) as (reads, woken, _):
        began = now()
        reads.ask("first", 1)
        await asyncio.sleep(1)
        for key in range(count):
            reads.ask(key, 1)
        assert reads.ask(await woken.get(), 1)
        await woken.get()
        assert now() - began == pytest.approx(answered_at, abs=0.1)
