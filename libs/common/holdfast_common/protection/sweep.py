"""Telling an object that has lost its last referrer from one whose referrers are yet to come."""

from holdfast_common.kube.objects import Entry, Key
from holdfast_common.protection.binding import Marks


class Sweep:
    """Delays the collection of objects that were found unused, as a function of a clock.

    An object whose referrer was seen to go does not wait. Any other may be an orphan, or may have
    come from a backup ahead of its referrers. All of those share one deadline, which moves when
    one more is found or one gets a referrer. So a restore of any length ends before the sweep.
    """

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._deadline = 0.0
        self._waiting: set[Key] = set()
        #: For each object that was seen in use: when the newest of those referrers was created.
        self._seen_used: dict[Key, str] = {}

    def saw_use(self, key: Key, referrer_created_at: str = "") -> None:
        self._seen_used[key] = max(referrer_created_at, self._seen_used.get(key, ""))

    def stop_waiting(self, key: Key, now: float) -> None:
        """Note that the object has a referrer. If it was waiting, a restore may be under way."""
        if key in self._waiting:
            self._waiting.remove(key)
            self._deadline = now + self._delay

    def forget(self, key: Key) -> None:
        """Forget an object that is gone, since nothing known of it holds for a successor."""
        self._seen_used.pop(key, None)
        self._waiting.discard(key)

    def remaining(self, key: Key, now: float) -> float:
        if key in self._seen_used:
            return 0.0
        if key not in self._waiting:
            self._waiting.add(key)
            self._deadline = now + self._delay
        return max(0.0, self._deadline - now)

    def is_stranded(self, entry: Entry[Marks], crd_created_at: str) -> bool:
        """Tell whether its referrers may have gone with an earlier installation of their CRD."""
        seen_used = self._seen_used.get(entry.key, "")
        return predates(entry, crd_created_at) and seen_used <= crd_created_at


def predates(entry: Entry[Marks], crd_created_at: str) -> bool:
    """Tell whether the object shows no sign of being made or used after the CRD was created."""
    return bool(crd_created_at) and max(entry.created_at, entry.fields.used_at) <= crd_created_at
