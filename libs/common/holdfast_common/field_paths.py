"""The syntax of paths into an object, such as `spec.containers[name=app].env[*].value`.

This module only reads them. Each caller decides what a step does, and refuses those that it
cannot follow.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

_NAME = re.compile(r"""\.([\w-]+)|\["([^"]+)"\]|\['([^']+)'\]""")
_LENIENT_NAME = re.compile(r"""\.?([\w$/-]+)|\[["']([^"']+)["']\]""")
_LIST_STEP = re.compile(r"\[(?:\*|([\w-]+)=([^\]]+))\]")


@dataclass(frozen=True)
class Every:
    """`[*]`: every item of a list."""


class Match(NamedTuple):
    """`[field=value]`: the item of a list whose `field` is `value`."""

    field: str
    value: str

    def picks(self, item: object) -> bool:
        return isinstance(item, dict) and str(item.get(self.field)) == self.value


Step = str | Every | Match


def parse_steps(text: str, *, hint: str, lenient: bool = False) -> tuple[Step, ...]:
    """Parse a path into its steps, of which the first is always a name. Raises ValueError.

    `hint` ends the message about a mistake, and shows the steps that the caller can follow.

    `lenient` also takes `$` and `/` in a bare name, a leading dot, no dot after a bracket, and
    unpaired quotes. It is not the default, because it reads `labels.example.com/key` as three
    names that lead nowhere, where an error would tell the user to quote the key.
    """
    if not text or text.startswith(("/", "[")):
        raise _unreadable(text, text, hint)
    dotted = text if lenient and text.startswith(".") else f".{text}"
    steps, at = list[Step](), 0
    while at < len(dotted):
        if found := (lenient and _LENIENT_NAME.match(dotted, at)) or _NAME.match(dotted, at):
            steps.append(next(filter(None, found.groups())))
        elif found := _LIST_STEP.match(dotted, at):
            steps.append(Match(found[1], found[2]) if found[1] else Every())
        else:
            raise _unreadable(text, dotted[at:] if at else text, hint)
        at = found.end()
    return tuple(steps)


def _unreadable(text: str, rest: str, hint: str) -> ValueError:
    return ValueError(f"{text[:200]!r} is not a path: cannot read it from {rest[:20]!r} on; {hint}")
