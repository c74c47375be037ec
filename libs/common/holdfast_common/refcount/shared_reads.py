"""Letting one live read answer many keys, without making any worker wait for it."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from holdfast_common.kube.errors import KubeError
from holdfast_common.runtime.queue import K

V = TypeVar("V")

_MOST_AT_ONCE = 8
# Both the pause between reads and an answer's life grow with the length of a read. Reading
# therefore takes a bounded share of the time, and a mass deletion stays linear.
_PAUSE_FACTOR, _SHORTEST_PAUSE, _LONGEST_PAUSE = 3, 0.05, 10.0
_LIFE_FACTOR, _SHORTEST_LIFE, _LONGEST_LIFE = 4, 2.0, 60.0


@dataclass
class Answer(Generic[V]):
    value: V
    expires: float

    @property
    def recent(self) -> bool:
        return asyncio.get_running_loop().time() < self.expires


@dataclass
class _Question(Generic[V]):
    about: Hashable
    outcome: Answer[V] | KubeError | None = None


class SharedReads(Generic[K, V]):
    """An answer comes from a read that began after the key asked, and expires soon.

    Keys of one lane share reads. Lanes do not wait for each other.
    """

    def __init__(
        self,
        read: Callable[[Collection[K]], Awaitable[Mapping[K, V]]],
        lane_of: Callable[[K], Hashable],
        wake: Callable[[K], None],
        queueing: float = 0.0,
    ) -> None:
        """`queueing` is how long a rate limit may hold up the write that an answer is for."""
        self._queueing = queueing
        self._read = read
        self._lane_of = lane_of
        self._wake = wake
        self._questions: dict[K, _Question[V]] = {}
        self._waiting: dict[Hashable, dict[K, _Question[V]]] = {}
        self._new_lanes: asyncio.Queue[Hashable] = asyncio.Queue()
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    def ask(self, key: K, about: Hashable) -> Answer[V] | None:
        """The answer, or None until `wake` is called. Raises the KubeError of a failed read.

        An answer is void once the key asks with another `about`.
        """
        question = self._questions.get(key)
        if question is not None and question.about == about:
            if isinstance(question.outcome, KubeError):
                del self._questions[key]
                raise question.outcome.with_traceback(None)
            if question.outcome is None or question.outcome.recent:
                return question.outcome
        lane = self._lane_of(key)
        if lane not in self._waiting:
            self._waiting[lane] = {}
            self._new_lanes.put_nowait(lane)
        self._waiting[lane][key] = self._questions[key] = _Question(about)
        return None

    def forget(self, key: K) -> None:
        """Void the key's question, and its answer even in the hands of a worker."""
        if question := self._questions.pop(key, None):
            self._waiting.get(self._lane_of(key), {}).pop(key, None)
            if isinstance(question.outcome, Answer):
                question.outcome.expires = -math.inf

    async def run(self) -> None:
        async with asyncio.TaskGroup() as lanes:
            while True:
                lanes.create_task(self._serve(await self._new_lanes.get()))

    async def _serve(self, lane: Hashable) -> None:
        while self._waiting[lane]:
            async with self._slots:
                batch, self._waiting[lane] = self._waiting[lane], {}
                pause = await self._answer(batch) if batch else 0.0
            await asyncio.sleep(pause)
        del self._waiting[lane]

    async def _answer(self, batch: dict[K, _Question[V]]) -> float:
        """Returns how long to pause."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        retry_after = 0.0
        try:
            values = await self._read(batch.keys())
            life = _clamp(_LIFE_FACTOR * (loop.time() - began), _SHORTEST_LIFE, _LONGEST_LIFE)
            for key, question in batch.items():
                question.outcome = Answer(values[key], loop.time() + life + self._queueing)
        except KubeError as error:
            retry_after = error.retry_after
            for question in batch.values():
                question.outcome = error
        for key in batch:
            self._wake(key)
        pause = _clamp(_PAUSE_FACTOR * (loop.time() - began), _SHORTEST_PAUSE, _LONGEST_PAUSE)
        return max(pause, retry_after)


def _clamp(value: float, lowest: float, highest: float) -> float:
    return max(lowest, min(value, highest))
