"""A queue whose workers no namespace and no slow server can keep from the others.

Keys take turns by namespace, and within it by the server that they depend on. A reconcile that
stalls moves to a second worker pool, or else is preempted. If it fails, or is preempted twice in a
row, it is retried only in that pool.
"""

import asyncio
import functools
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from holdfast_common.kube import stall
from holdfast_common.kube.objects import Key
from holdfast_common.runtime.metrics import QueueMetrics
from holdfast_common.runtime.queue import WorkQueue

T = TypeVar("T", bound=Hashable)

#: Each pool has a spare for a server with no reconcile running, and one for such a namespace.
_SPARE_WORKERS = 2


class _Lane(NamedTuple):
    namespace: str
    server: Hashable


class _WorkerPool:
    """A set of workers, and the keys that wait for one of them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.running: dict[Key, _Lane] = {}
        self._load: Counter[Hashable] = Counter()
        #: The fresh keys and the backlog, each by namespace and lane.
        self._lines: list[OrderedDict[str, OrderedDict[_Lane, OrderedDict[Key, None]]]] = [
            OrderedDict(),
            OrderedDict(),
        ]
        self._places: dict[Key, tuple[bool, _Lane]] = {}

    def line_up(self, key: Key, lane: _Lane, *, backlog: bool) -> None:
        if self._places.get(key) != (backlog, lane):
            self.leave_line(key)
            lanes = self._lines[backlog].setdefault(lane.namespace, OrderedDict())
            lanes.setdefault(lane, OrderedDict())[key] = None
            self._places[key] = backlog, lane

    def leave_line(self, key: Key) -> None:
        if key not in self._places:
            return
        backlog, lane = self._places.pop(key)
        lanes = self._lines[backlog][lane.namespace]
        del lanes[lane][key]
        if not lanes[lane]:
            del lanes[lane]
        if not lanes:
            del self._lines[backlog][lane.namespace]

    def has_room_for(self, lane: _Lane) -> bool:
        spares = (lane not in self._load) + (lane.namespace not in self._load)
        return len(self.running) < self.size + spares

    def start_next(self) -> Key | None:
        for namespaces in filter(None, self._lines):
            lanes = namespaces[namespace := self._least_served(namespaces)]
            lane = self._least_served(lanes)
            if self.has_room_for(lane):
                namespaces.move_to_end(namespace)
                lanes.move_to_end(lane)
                self.leave_line(key := next(iter(lanes[lane])))
                self.start(key, lane)
                return key
        return None

    def start(self, key: Key, lane: _Lane) -> None:
        self.running[key] = lane
        self._load.update((lane, lane.namespace))

    def finish(self, key: Key) -> _Lane:
        lane = self.running.pop(key)
        self._load -= Counter((lane, lane.namespace))
        return lane

    def _least_served(self, candidates: Iterable[T]) -> T:
        """Pick the candidate with the fewest running reconciles.

        No more candidates can be busy than there are workers, so the search is short.
        """
        busy = []
        for candidate in candidates:
            if candidate not in self._load:
                return candidate
            busy.append(candidate)
        return min(busy, key=self._load.__getitem__)


class FairQueue(WorkQueue[Key]):
    """A work queue in which namespaces and servers take turns, with a pool for slow keys."""

    def __init__(
        self, metrics: QueueMetrics, workers: int, server_of: Callable[[Key], Hashable]
    ) -> None:
        super().__init__(metrics, workers)
        self.most_active = 2 * (workers + _SPARE_WORKERS)
        self._server_of = server_of
        self._regular = _WorkerPool(workers)
        self._slow = _WorkerPool(workers)
        #: Keys whose last reconcile stalled and then failed.
        self._slow_keys: set[Key] = set()
        #: Keys that were preempted once, which a single late answer can cause.
        self._on_probation: set[Key] = set()
        #: Running keys for which a stall will not count.
        self._stall_excused: set[Key] = set()
        self._slots: dict[Key, stall.ReconcileSlot] = {}
        self._changed = asyncio.Event()
        self._first_in_line = asyncio.Lock()

    def start_afresh(self, key: Key) -> None:
        self._slow_keys.discard(key)
        if key in self._slots:
            self._stall_excused.add(key)
        self.add(key)

    def reset_backoff(self, key: Key) -> None:
        super().reset_backoff(key)
        self._stall_excused.add(key)  # it may have been slow, but it got its answers

    async def get(self) -> Key:
        key = await super().get()
        on_stall = functools.partial(self._move_aside, key)
        slot = stall.ReconcileSlot(key.namespace, slow=key in self._slow.running, on_stall=on_stall)
        stall.current.set(self._slots.setdefault(key, slot))
        return key

    def done(self, key: Key) -> None:
        slot = self._slots.pop(key)
        slot.end()
        (self._slow if slot.slow else self._regular).finish(key)
        slow = slot.stalled and key not in self._stall_excused
        if slow and slot.preempted and key in self._again and key not in self._on_probation:
            self._on_probation.add(key)
            slow, self._again[key] = False, True  # as backlog, behind all that are fresh
        else:
            self._on_probation.discard(key)
        (self._slow_keys.add if slow else self._slow_keys.discard)(key)
        self._stall_excused.discard(key)
        self._changed.set()
        super().done(key)

    def _line_up(self, key: Key, *, is_new: bool) -> None:
        pools = self._regular, self._slow
        slow, lane = key in self._slow_keys, _Lane(key.namespace, self._server_of(key))
        pools[not slow].leave_line(key)
        pools[slow].line_up(key, lane, backlog=key in self._backlog)
        self._changed.set()

    async def _next(self) -> Key:
        async with self._first_in_line:  # so that a change wakes only one worker
            while not (key := self._regular.start_next() or self._slow.start_next()):
                self._changed.clear()
                await self._changed.wait()
            return key

    def _move_aside(self, key: Key) -> None:
        slot = self._slots[key]
        if slot.slow:
            return
        if self._slow.has_room_for(self._regular.running[key]):
            self._slow.start(key, self._regular.finish(key))
            slot.slow = True
            self._changed.set()
        elif len(self._regular.running) >= self._regular.size:
            slot.interrupt()
