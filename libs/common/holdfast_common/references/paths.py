"""Following the paths of a reference, such as `spec.volumes[*].secret.secretName`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from holdfast_common.field_paths import Every, Match, parse_steps

_HINT = 'write names joined by dots, [*] for a list and ["a.b/c"] for an unusual name'
MOST_STEPS = 32

Positions = tuple[int, ...]


@dataclass(frozen=True)
class FieldPath:
    """A parsed path into an object."""

    text: str
    steps: tuple[str | Every, ...]

    @classmethod
    def parse(cls, text: str) -> "FieldPath":
        """Parse the text of a path. Raises ValueError."""
        steps = list[str | Every]()
        for step in parse_steps(text, hint=_HINT):
            if isinstance(step, Match):
                raise ValueError(
                    f"{text[:200]!r}: a reference cannot pick a list's item with [field=value]; "
                    "write [*], and narrow it with `when`"
                )
            steps.append(step)
        if len(steps) > MOST_STEPS:
            raise ValueError(f"{text[:200]!r} has more than {MOST_STEPS} steps")
        return cls(text, tuple(steps))

    def find(self, obj: Any) -> Iterator[tuple[str, Positions]]:
        """Yield each non-empty text that the path leads to, and the list positions on its way."""
        return _find(obj, self.steps, ())

    def beside(self, obj: Any, positions: Positions) -> str:
        """Return the text that goes with another path's find at `positions`, or "" for none."""
        remaining = iter(positions)
        for step in self.steps:
            try:
                obj = obj[next(remaining) if isinstance(step, Every) else step]
            except (LookupError, TypeError):
                return ""
        if isinstance(obj, bool):
            return str(obj).lower()
        return str(obj) if isinstance(obj, str | int) else ""

    def shares_lists_with(self, other: "FieldPath") -> bool:
        """Tell whether `other` passes through every list that this path does."""
        depth = max((at + 1 for at, step in enumerate(self.steps) if step == Every()), default=0)
        return self.steps[:depth] == other.steps[:depth]


def _find(
    value: Any, steps: Sequence[str | Every], positions: Positions
) -> Iterator[tuple[str, Positions]]:
    for at, step in enumerate(steps):
        if isinstance(step, Every):
            for position, item in enumerate(value if isinstance(value, list) else ()):
                yield from _find(item, steps[at + 1 :], (*positions, position))
            return
        value = value.get(step) if isinstance(value, dict) else None
    if value and isinstance(value, str):
        yield value, positions
