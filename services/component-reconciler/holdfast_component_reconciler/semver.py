"""Choosing among versions by a range, as helm reads ranges."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from holdfast_component_reconciler.errors import ComponentError

LONGEST_RANGE = 512
LONGEST_VERSION = 256
#: Admits prereleases too.
ANY = ">=0.0.0-0"

_LABELS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_SUFFIXES = rf"(?:-({_LABELS}))?(?:\+{_LABELS})?"
_VERSION = re.compile(rf"v?([0-9]++(?:\.[0-9]++){{0,2}}){_SUFFIXES}")
_PART = r"(?:[0-9]++|[xX*])"
_PATTERN = rf"v?({_PART}(?:\.{_PART}){{0,2}}){_SUFFIXES}"
#: Either "A - B" or one comparison, and then what parts it from the next.
_TERM = re.compile(
    rf"(?:{_PATTERN}\s++-\s++{_PATTERN}|(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*+{_PATTERN})"
    r"(?:\s*+,\s*+(?=\S)|\s++|\Z)",
    re.ASCII,
)


class Version(NamedTuple):
    """A semantic version.

    Its fields are in the order of precedence, so build metadata is left out.
    """

    numbers: tuple[int, ...]
    released: bool
    # The labels of a prerelease. A number comes before any word.
    labels: tuple[tuple[bool, int, str], ...]


@dataclass(frozen=True)
class _Comparison:
    operator: str
    #: The numbers before the first that is missing or a wildcard.
    given: tuple[int, ...]
    #: The version with zeros in place of the others.
    floor: Version

    def admits(self, version: Version) -> bool:
        given, floor = self.given, self.floor
        head, partial = version.numbers[: len(given)], 0 < len(given) < 3
        match self.operator:
            case "<":
                return version < floor
            case ">=" | "=>":
                return version >= floor
            case ">":
                return head > given if partial else version > floor
            case "<=" | "=<" if not given:
                return version.numbers[:2] == (0, 0)  # helm reads "<=*" as "<=0.0"
            case "<=" | "=<":
                return head <= given if partial else version <= floor
            case "!=" if partial:
                return head != given or (len(given) == 2 and version.labels != floor.labels)
            case "!=":
                return version != floor
            case "" | "=" if len(given) == 3:
                return version == floor
        fixed = self._fixed()
        return version >= floor and version.numbers[: len(fixed)] == fixed

    def _fixed(self) -> tuple[int, ...]:
        """Return the numbers that may not rise under a caret, a tilde or a wildcard."""
        if self.operator != "^":
            return () if self.given == (0, 0, 0) else self.given[:2]
        given = self.given or self.floor.numbers
        return given[: next((at + 1 for at, number in enumerate(given) if number), 3)]


def highest(constraint: str, versions: Iterable[str], *, three_parts: bool = False) -> str | None:
    """Return the first of the highest versions in the range, skipping texts that are no version."""
    admits = parse_range(constraint)
    best: tuple[Version, str] | None = None
    for text in versions:
        version = parse_version(text, three_parts=three_parts)
        if version and (best is None or version > best[0]) and admits(version):
            best = version, text
    return best[1] if best else None


def parse_version(text: str, *, three_parts: bool = False) -> Version | None:
    if len(text) > LONGEST_VERSION or not (found := _VERSION.fullmatch(text)):
        return None
    numbers = tuple(map(int, found[1].split(".")))
    return None if three_parts and len(numbers) < 3 else _version(numbers, found[2])


def parse_range(constraint: str) -> Callable[[Version], bool]:
    if len(constraint) > LONGEST_RANGE:
        raise ComponentError(f"the version range is longer than {LONGEST_RANGE} characters")
    try:
        groups = [_group(part.strip()) for part in constraint.split("||")]
    except ValueError as error:
        raise ComponentError(f"{constraint!r} is not a version range: {error}") from None
    # A prerelease is a candidate only for a group that names one.
    daring = [
        group for group in groups if not all(comparison.floor.released for comparison in group)
    ]
    return lambda version: any(
        all(comparison.admits(version) for comparison in group)
        for group in (groups if version.released else daring)
    )


def _group(text: str) -> list[_Comparison]:
    if not text:
        raise ValueError("a version is missing")
    group, at = [], 0
    while at < len(text):
        if not (found := _TERM.match(text, at)):
            raise ValueError(f"cannot read {text[at:]!r}")
        if found[1]:
            group += [_comparison(">=", found[1], found[2]), _comparison("<=", found[3], found[4])]
        else:
            group.append(_comparison(found[5], found[6], found[7]))
        at = found.end()
    return group


def _comparison(operator: str, pattern: str, prerelease: str | None) -> _Comparison:
    given = tuple(int(part) for part in re.split(r"[xX*]", pattern)[0].split(".") if part)
    if (floor := _version(given, prerelease)) is None:
        raise ValueError(f"a number in {prerelease!r} starts with a zero")
    return _Comparison(operator, given, floor)


def _version(numbers: tuple[int, ...], prerelease: str | None) -> Version | None:
    labels = prerelease.split(".") if prerelease else []
    if any(label.isdigit() and label != str(int(label)) for label in labels):
        return None
    return Version(
        (*numbers, 0, 0, 0)[:3],
        not labels,
        tuple((False, int(label), "") if label.isdigit() else (True, 0, label) for label in labels),
    )
