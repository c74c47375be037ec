"""Sharing a source's answers, on a virtual clock."""

import asyncio
import contextlib
import gc
import math
import weakref
from contextvars import ContextVar

import pytest

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.git.client import GitFailed
from holdfast_component_reconciler.sources.polls import Polls

pytestmark = pytest.mark.looptime


def now():
    return asyncio.get_running_loop().time()


class Server:
    def __init__(self, failure=None):
        self.asked, self.failure = [], failure

    async def ask(self, last):
        self.asked.append(now())
        await asyncio.sleep(1)
        if self.failure:
            raise self.failure
        return (last or 0) + 1


async def keep_asking(server, interval, seconds, *, requested=False):
    polls, began = Polls(), now()

    async def component(delay):
        await asyncio.sleep(delay)
        while now() - began < seconds:
            with contextlib.suppress(ComponentError):
                await polls.get("key", server.ask, interval, now() if requested else -math.inf)
            await asyncio.sleep(max(polls.due("key", interval) - now(), 0.01))

    await asyncio.gather(*map(component, range(0, 50, 5)))
    return [round(each - began) for each in server.asked]


async def test_all_who_ask_the_same_share_one_poll_an_interval():
    assert await keep_asking(Server(), 59, 200) == [0, 60, 120, 180]


async def test_a_failure_is_retried_sooner_unless_the_server_has_said_when():
    failure = ComponentError("down")
    assert await keep_asking(Server(failure), 300, 60) == [0, 16, 32, 48]
    failure.retry_after = 99
    assert await keep_asking(Server(failure), 300, 150, requested=True) == [0, 100]


async def test_a_request_is_not_answered_by_a_poll_that_began_before_it():
    polls, server = Polls(), Server()
    first = asyncio.create_task(polls.get("key", server.ask, 60, -math.inf))
    await asyncio.sleep(0.5)
    later = [polls.get("key", server.ask, 60, now()) for _ in range(9)]
    assert await asyncio.gather(first, *later) == [1] + [2] * 9


@pytest.mark.parametrize("polled", [True, False])
async def test_a_shared_failure_is_whole_and_keeps_no_asker_alive(polled):
    polls, askers, current = Polls(), weakref.WeakSet(), ContextVar("asker")

    async def ask(_):
        raise GitFailed("down", "fatal: no route")

    async def component():
        asker = Server()
        askers.add(asker)
        current.set(asker)
        try:
            if polled:
                await polls.get("key", ask, 60, -math.inf)
            polls.raise_failure("key", 60, -math.inf)
            await ask(None)
        except GitFailed as error:
            if not polled:
                polls.note_failure("key", error, now())
            return str(error), error.complaint

    for _ in range(2):
        assert await asyncio.create_task(component()) == ("down", "fatal: no route")
    await asyncio.sleep(1)
    gc.collect()
    assert not askers
