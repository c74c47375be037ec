"""Durations in Go's notation, held as seconds."""

import re
from decimal import Decimal

_UNITS = {
    "ns": Decimal("1e-9"),
    "us": Decimal("1e-6"),
    "\u00b5s": Decimal("1e-6"),
    "\u03bcs": Decimal("1e-6"),
    "ms": Decimal("1e-3"),
    "s": Decimal(1),
    "m": Decimal(60),
    "h": Decimal(3600),
}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_LONGEST = Decimal(2**63 - 1) * _UNITS["ns"]


def parse_duration(text: str) -> float:
    """Parse text such as `1h30m`, `1.5s` or `-300ms` into seconds. Raises ValueError."""
    rest = text[1:] if text[:1] in ("+", "-") else text
    if rest == "0":
        return 0.0
    if len(rest) > 100 or not rest or _PART.sub("|", rest).strip("|") or "|" in rest:
        raise ValueError(
            f"{text[:40]!r} is not a duration; write a number and a unit (ms, s, m, h), "
            "such as 90s or 1h30m"
        )
    total = sum(Decimal(number) * _UNITS[unit] for number, unit in _PART.findall(rest))
    if total > _LONGEST:
        raise ValueError(f"{text!r} is longer than the longest duration, about 292 years")
    return float(-total if text.startswith("-") else total)


def format_duration(seconds: float) -> str:
    nanoseconds = round(abs(seconds) * 1e9)
    hours, nanoseconds = divmod(nanoseconds, 3600 * 10**9)
    minutes, nanoseconds = divmod(nanoseconds, 60 * 10**9)
    text = (f"{hours}h" if hours else "") + (f"{minutes}m" if minutes else "")
    if nanoseconds or not text:
        text += f"{Decimal(nanoseconds).scaleb(-9).normalize():f}s"
    return f"-{text}" if seconds < 0 else text
