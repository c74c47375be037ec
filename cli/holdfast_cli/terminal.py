"""Laying out and printing text for a terminal. What comes from a cluster may not steer it."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

#: Control characters but tab and newline, and those that reorder or break a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
#: The console is so wide that nothing is wrapped or cut, and a row stays one line for grep.
_WIDTH = 1 << 20
_UNITS = ("d", 86400), ("h", 3600), ("m", 60)


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    made = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        made.add_row(*(Text(one_line(str(cell or "-"))) for cell in row))
    return drawn(made)


def drawn(what: RenderableType) -> str:
    Console(file=(out := io.StringIO()), width=_WIDTH, color_system=None).print(what)
    return "\n".join(map(str.rstrip, out.getvalue().splitlines()))


def age(stamp: str, now: datetime) -> str:
    """Format an age in the largest unit of which two have passed, or "" if `stamp` is no time."""
    try:
        seconds = max(int((now - datetime.fromisoformat(stamp)).total_seconds()), 0)
    except (TypeError, ValueError):
        return ""
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{seconds // size}{unit}"


def notice(text: str) -> None:
    sys.stdout.flush()  # so that both keep their order in one pipe
    print(f"holdfast: {printable(text)}", file=sys.stderr)


def plain_console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
