"""The two optional limits on collection, as functions of a clock."""

from collections import deque

from holdfast_common.kube.objects import Key

_MINUTE = 60.0


class GracePeriod:
    """The time that an object must stay unused, counted from when this process saw it so.

    Nothing is stored on the object: a restored backup would bring an old time with it.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._unused_since: dict[Key, tuple[str, float]] = {}

    def remaining(self, key: Key, uid: str, now: float) -> float:
        if not self._seconds:
            return 0.0
        if self._unused_since.get(key, ("", 0))[0] != uid:
            self._unused_since[key] = uid, now
        return max(0.0, self._unused_since[key][1] + self._seconds - now)

    def reset(self, key: Key) -> None:
        self._unused_since.pop(key, None)


class Budget:
    """A limit of `per_minute` collections in any 60 seconds; 0 for no limit."""

    def __init__(self, per_minute: int) -> None:
        self._limit = per_minute
        self._spent: deque[float] = deque()

    def wait(self, now: float) -> float:
        """Return 0 if one more may be spent, or else the time until the whole budget is back.

        Waking every waiting object for each single freed slot would be quadratic.
        """
        while self._spent and self._spent[0] <= now - _MINUTE:
            self._spent.popleft()
        if not self._limit or len(self._spent) < self._limit:
            return 0.0
        return self._spent[-1] + _MINUTE - now

    def spend(self, now: float) -> None:
        if self._limit:
            self._spent.append(now)

    def refund(self, spent_at: float) -> None:
        if spent_at in self._spent:
            self._spent.remove(spent_at)
