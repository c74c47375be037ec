"""Debouncing, brakes and Lease rules."""

import asyncio
import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import Debouncer, Key
from holdfast_common.kube.rate_limit import RateLimiter
from holdfast_common.protection.collection_limits import Budget, GracePeriod
from holdfast_common.runtime import lease

KEY = Key("ns", "a")
NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


@pytest.mark.looptime
@pytest.mark.parametrize(("signals", "fires_at"), [([0], 2), ([0, 1, 2.5], 4.5), (range(30), 10)])
async def test_a_burst_fires_once_when_quiet_or_at_the_limit(signals, fires_at):
    loop, debouncer = asyncio.get_running_loop(), Debouncer(quiet=2, limit=10)
    start = loop.time()
    timers = [loop.call_later(at, debouncer.signal) for at in signals]
    assert await debouncer.wait()
    assert loop.time() - start == pytest.approx(fires_at)
    for timer in timers:
        timer.cancel()
    debouncer = Debouncer(quiet=2)
    assert not await debouncer.wait(timeout=60)


def test_the_grace_period_restarts_with_a_referrer_or_a_new_uid():
    grace = GracePeriod(60)
    assert [grace.remaining(KEY, "u1", now) for now in (100, 130, 160, 999)] == [60, 30, 0, 0]
    assert grace.remaining(KEY, "u2", 1000) == 60
    grace.reset(KEY)
    assert grace.remaining(KEY, "u2", 1050) == 60
    assert GracePeriod(0).remaining(KEY, "u1", 5) == 0


@given(st.integers(1, 5), st.lists(st.integers(0, 40), max_size=60))
def test_no_minute_sees_more_than_the_budget_and_waiting_always_helps(limit, pauses):
    budget, spent, now = Budget(limit), [], 0
    for pause in pauses:
        now += pause
        if wait := budget.wait(now):
            assert wait <= 60
            now += wait
            assert budget.wait(now) == 0
        budget.spend(now)
        spent.append(now)
    assert all(later - earlier >= 60 for earlier, later in zip(spent, spent[limit:], strict=False))


def test_a_refund_frees_its_slot():
    budget = Budget(1)
    budget.spend(5)
    assert budget.wait(6) == 59
    budget.refund(5)
    assert budget.wait(6) == 0


def test_expiry_counts_from_the_last_change_that_we_saw():
    seen = lease.Sightings()
    assert seen.free_at("me") == -math.inf
    theirs = {"holderIdentity": "them", "leaseDurationSeconds": 30, "renewTime": "2001"}
    seen.see(theirs, 100)
    seen.see(dict(theirs), 120)
    assert (seen.free_at("me"), seen.free_at("them")) == (130, -math.inf)
    seen.see({**theirs, "renewTime": "2000"}, 125)
    assert seen.free_at("me") == 155
    seen.see(lease.released(theirs, NOON), 126)
    assert seen.free_at("me") == -math.inf


def test_only_a_change_of_holder_is_a_transition():
    first = lease.claimed(None, "a", 14.2, NOON)
    assert first == {
        "holderIdentity": "a",
        "leaseDurationSeconds": 15,
        "leaseTransitions": 0,
        "acquireTime": "2026-01-02T12:00:00.000000Z",
        "renewTime": "2026-01-02T12:00:00.000000Z",
    }
    later = NOON.replace(minute=1)
    assert lease.claimed(first, "a", 15, later) == {
        **first,
        "renewTime": "2026-01-02T12:01:00.000000Z",
    }
    taken = lease.claimed(first, "b", 15, later)
    assert taken["leaseTransitions"] == 1 and taken["acquireTime"] == taken["renewTime"]


@pytest.mark.looptime
async def test_the_pacer_allows_a_burst_and_then_its_rate():
    rate_limiter, loop, times = RateLimiter(per_second=2, burst=3), asyncio.get_running_loop(), []

    async def ask():
        await rate_limiter.wait()
        times.append(round(loop.time() - began, 3))

    for pause in (100, 0):
        began = loop.time()
        await asyncio.gather(*(ask() for _ in range(5)))
        await asyncio.sleep(pause)
    assert times == [0, 0, 0, 0.5, 1] * 2
