"""Backing off from an object that another controller changes back as fast as we repair it."""

from dataclasses import dataclass

_FREE_REPAIRS = 5
_CALM = 60.0
_FIRST_PAUSE = 10.0
_LONGEST_PAUSE = 600.0


@dataclass
class DriftBackoff:
    """The recent repairs of one object, and the pause that they call for."""

    repairs: int = 0
    last: float = 0.0

    @property
    def _pause(self) -> float:
        beyond = self.repairs - _FREE_REPAIRS
        return min(_FIRST_PAUSE * 2.0 ** min(beyond, 10), _LONGEST_PAUSE) if beyond >= 0 else 0.0

    def wait(self, now: float) -> float:
        """Return the seconds until the next repair is allowed."""
        return max(self.last + self._pause - now, 0.0)

    def note_repair(self, now: float) -> None:
        if now > self.last + self._pause + _CALM:
            self.repairs = 0
        self.repairs += 1
        self.last = now
