"""Walking a manifest and its live object side by side."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Name = str | int | float


class Position(NamedTuple):
    """A step into a list."""

    at: int
    #: The name that the live item has too. None if the two were paired by their position.
    name: Name | None = None


class Leaf(NamedTuple):
    """A place where the walk goes no deeper, with what each side has there."""

    path: tuple[str | Position, ...]
    wanted: Any
    live: Any

    @property
    def field(self) -> str:
        """The path as the API server writes it, such as `spec.ports[0].name`."""
        steps = (f"[{s.at}]" if isinstance(s, Position) else f".{s}" for s in self.path)
        return "".join(steps).lstrip(".")


def leaves(wanted: Any, live: Any, path: tuple[str | Position, ...] = ()) -> Iterator[Leaf]:
    """Yield the manifest's innermost values. A list whose items cannot be paired is one value."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        for name, value in wanted.items():
            yield from leaves(value, live.get(name), (*path, name))
    elif isinstance(wanted, list) and isinstance(live, list) and _can_be_paired(wanted, live):
        for item, (position, twin) in zip(wanted, twins(wanted, live), strict=True):
            yield from leaves(item, twin, (*path, position))
    else:
        yield Leaf(path, wanted, live)


def twins(wanted: Sequence[Any], live: Sequence[Any]) -> Iterator[tuple[Position, Any]]:
    """Find the live item for each of the manifest's, or None.

    A name counts first, since a webhook may have inserted items. The position counts only if the
    lists are equally long.
    """
    named = by_name(live)
    for at, item in enumerate(wanted):
        name, here = name_of(item), live[at] if at < len(live) else None
        if name in named:
            yield Position(at, name), here if name_of(here) == name else named[name]
        else:
            yield Position(at), here if len(wanted) == len(live) else None


def name_of(item: object) -> Name | None:
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, Name) else None


def by_name(items: Iterable[Any]) -> dict[object, Any]:
    """Map each name to the first item that has it."""
    named: dict[object, Any] = {}
    for item in items:
        if (name := name_of(item)) is not None:
            named.setdefault(name, item)
    return named


def _can_be_paired(wanted: list[Any], live: list[Any]) -> bool:
    return len(wanted) == len(live) or bool(by_name(wanted))
