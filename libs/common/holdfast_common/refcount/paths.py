"""Paths into an object, such as `spec.volumes[*].secret.secretName`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_STEP = re.compile(r'\.([\w-]+)|\["([^"]+)"\]|(\[\*\])')
_MOST_STEPS = 32

Positions = tuple[int, ...]


@dataclass(frozen=True)
class FieldPath:
    text: str
    #: None stands for every item of a list.
    steps: tuple[str | None, ...]

    @classmethod
    def parse(cls, text: str) -> "FieldPath":
        """Raises ValueError."""
        rest, steps = f".{text}", list[str | None]()
        while rest:
            match = _STEP.match(rest)
            if not match:
                raise ValueError(
                    f"{text[:200]!r} is not a path: cannot read it from {rest[:20]!r} on; "
                    'write names joined by dots, [*] for a list and ["a.b/c"] for an unusual name'
                )
            if len(steps) == _MOST_STEPS:
                raise ValueError(f"{text[:200]!r} has more than {_MOST_STEPS} steps")
            steps.append(match[1] or match[2])
            rest = rest[match.end() :]
        return cls(text, tuple(steps))

    def find(self, obj: Any) -> Iterator[tuple[str, Positions]]:
        """Each non-empty text that the path leads to, with the list positions on its way."""
        return _find(obj, self.steps, ())

    def beside(self, obj: Any, positions: Positions) -> str:
        """The text that belongs to another path's find at `positions`; empty if there is none."""
        remaining = iter(positions)
        for step in self.steps:
            try:
                obj = obj[next(remaining) if step is None else step]
            except (LookupError, TypeError):
                return ""
        if isinstance(obj, bool):
            return str(obj).lower()
        return str(obj) if isinstance(obj, str | int) else ""

    def shares_lists_with(self, other: "FieldPath") -> bool:
        """Whether `other` passes through every list that this path does."""
        depth = max((at + 1 for at, step in enumerate(self.steps) if step is None), default=0)
        return self.steps[:depth] == other.steps[:depth]


def _find(
    value: Any, steps: Sequence[str | None], positions: Positions
) -> Iterator[tuple[str, Positions]]:
    for at, step in enumerate(steps):
        if step is None:
            for position, item in enumerate(value if isinstance(value, list) else ()):
                yield from _find(item, steps[at + 1 :], (*positions, position))
            return
        value = value.get(step) if isinstance(value, dict) else None
    if value and isinstance(value, str):
        yield value, positions
