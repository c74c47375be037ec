"""Letting one live read answer many keys, without making any worker wait for it."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from holdfast_common.kube.errors import KubeError
from holdfast_common.runtime.queue import K

V = TypeVar("V")

_MOST_AT_ONCE = 8
_LONG_ROW = 50
# Both the pause between reads and an answer's life grow with the length of a read. Reading
# therefore takes a bounded share of the time, and a mass deletion stays linear.
_PAUSE_FACTOR, _SHORTEST_PAUSE, _LONGEST_PAUSE = 3, 0.05, 10.0
_LIFE_FACTOR, _SHORTEST_LIFE, _LONGEST_LIFE = 4, 2.0, 60.0
#: The share of the waiting answers' life after which they are renewed, to be done in time.
_RENEWAL_SHARE = 3 / 8
#: How long a flood of questions, or of answers not yet fetched, draws a short pause out.
_FLOOD_PAUSE = 0.75
#: Roughly how long it takes to act on an answer: usually, and at the least.
_USUAL_WORK, _LEAST_WORK = 0.005, 0.001


@dataclass(slots=True)
class Answer(Generic[V]):
    """A value from a live read, and when it expires."""

    value: V
    expires: float

    @property
    def recent(self) -> bool:
        return asyncio.get_running_loop().time() < self.expires


@dataclass(slots=True)
class _Question(Generic[V]):
    about: Hashable
    outcome: Answer[V] | KubeError | None = None


@dataclass
class _Lane(Generic[K, V]):
    waiting: dict[K, _Question[V]] = field(default_factory=dict)
    #: Answered and woken, in that order, but still without a worker.
    unfetched: dict[K, _Question[V]] = field(default_factory=dict)
    fetched_since_read: bool = False
    life: float = _SHORTEST_LIFE

    @property
    def busy(self) -> bool:
        return bool(self.waiting or (self.unfetched and self.fetched_since_read))


class SharedReads(Generic[K, V]):
    """Live reads that many keys share.

    An answer comes from a read that began after the key asked, and expires soon. Keys of one lane
    share reads. Lanes do not wait for each other. While workers are getting through a long row of
    answers, those next in turn are renewed: else all would expire and ask again, over and over.
    """

    def __init__(
        self,
        read: Callable[[Collection[K]], Awaitable[Mapping[K, V]]],
        lane_of: Callable[[K], Hashable],
        wake: Callable[[K], None],
        queueing: float = 0.0,
    ) -> None:
        """Share `read`. A rate limit may hold up an answer's write for `queueing` seconds."""
        self._queueing = queueing
        self._read = read
        self._lane_of = lane_of
        self._wake = wake
        self._questions: dict[K, _Question[V]] = {}
        self._lanes: dict[Hashable, _Lane[K, V]] = {}
        self._new_lanes: asyncio.Queue[Hashable] = asyncio.Queue()
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    def ask(self, key: K, about: Hashable) -> Answer[V] | None:
        """Return the answer, or None until `wake` is called.

        Raises the KubeError of a failed read. An answer is void once the key asks with another
        `about`.
        """
        question, lane = self._questions.get(key), self._lanes.get(name := self._lane_of(key))
        if lane and lane.unfetched.pop(key, None):
            lane.fetched_since_read = True
        if question is not None and question.about == about:
            if isinstance(question.outcome, KubeError):
                del self._questions[key]
                raise question.outcome.with_traceback(None)
            if question.outcome is None or question.outcome.recent:
                return question.outcome
        if lane is None:
            lane = self._lanes[name] = _Lane()
            self._new_lanes.put_nowait(name)
        lane.waiting[key] = self._questions[key] = _Question(about)
        return None

    def forget(self, key: K) -> None:
        """Void the key's question, and its answer even in the hands of a worker."""
        if question := self._questions.pop(key, None):
            if lane := self._lanes.get(self._lane_of(key)):
                lane.waiting.pop(key, None)
                lane.unfetched.pop(key, None)
            if isinstance(question.outcome, Answer):
                question.outcome.expires = -math.inf

    def is_crowded(self, key: K) -> bool:
        """Tell whether the key's answer is one in a long row."""
        lane = self._lanes.get(self._lane_of(key))
        return lane is not None and len(lane.unfetched) > _LONG_ROW

    async def run(self) -> None:
        async with asyncio.TaskGroup() as lanes:
            while True:
                lanes.create_task(self._serve(await self._new_lanes.get()))

    async def _serve(self, name: Hashable) -> None:
        lane, loop = self._lanes[name], asyncio.get_running_loop()
        while lane.busy:
            async with self._slots:
                began = loop.time()
                retry_after = await self._answer(lane) if lane.busy else 0.0
                took = loop.time() - began
            await asyncio.gather(asyncio.sleep(retry_after), self._pause(lane, took))
        del self._lanes[name]

    async def _answer(self, lane: _Lane[K, V]) -> float:
        """Answer the lane with one read. Return how long the server asks to be left alone."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        batch, lane.waiting, lane.fetched_since_read = lane.waiting, {}, False
        next_up = dict(itertools.islice(lane.unfetched.items(), int(lane.life / _LEAST_WORK)))
        retry_after = 0.0
        try:
            values = await self._read([*next_up, *batch])
            lane.life = _clamp(_LIFE_FACTOR * (loop.time() - began), _SHORTEST_LIFE, _LONGEST_LIFE)
            expires = loop.time() + lane.life + self._queueing
            for key, question in next_up.items():
                if lane.unfetched.get(key) is question:  # `forget` must reach a fetched answer
                    question.outcome = Answer(values[key], expires)
            for key, question in batch.items():
                question.outcome = Answer(values[key], expires)
                if self._questions.get(key) is question:
                    lane.unfetched[key] = question
        except KubeError as error:
            retry_after = error.retry_after
            for question in batch.values():
                question.outcome = error
        for key in batch:
            self._wake(key)
        return retry_after

    async def _pause(self, lane: _Lane[K, V], took: float) -> None:
        """Wait between two reads.

        The wait is cut short once a flood of questions has ebbed, if acting on them takes longer
        than a read.
        """
        loop = asyncio.get_running_loop()
        began, usual = loop.time(), _clamp(_PAUSE_FACTOR * took, _SHORTEST_PAUSE, _LONGEST_PAUSE)
        while True:
            asked = len(lane.waiting)
            await asyncio.sleep(_SHORTEST_PAUSE)
            ebbed = len(lane.waiting) <= asked and not lane.unfetched
            worth_it = ebbed and asked * _USUAL_WORK > took
            due = _RENEWAL_SHARE * lane.life if lane.unfetched else usual
            if worth_it or loop.time() - began >= (due if ebbed else max(due, _FLOOD_PAUSE)):
                return


def _clamp(value: float, lowest: float, highest: float) -> float:
    return max(lowest, min(value, highest))
