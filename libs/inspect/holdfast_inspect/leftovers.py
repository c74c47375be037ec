"""Searching a cluster for what deleted Components have left behind."""

from collections.abc import Callable, Iterator, Sequence

from holdfast_common import Key
from holdfast_component_reconciler.facade import LeftBehind, join_truncated, left_behind
from holdfast_inspect.kinds import preferred
from holdfast_inspect.session import Session


async def find_left_behind(session: Session, namespace: str | None) -> list[LeftBehind]:
    """Find the objects of every kind that deleted Components have left behind.

    A user who may not list the whole cluster sees at least their own namespace.
    """
    resources = preferred((await session.discovery.everything())[0])
    found: dict[object, LeftBehind] = {}
    for place in dict.fromkeys([namespace, namespace or session.default_namespace]):
        found |= {left.id: left for left in await left_behind(session.client, resources, place)}
    return [
        left
        for left in found.values()
        if not namespace or namespace in (left.id.namespace, left.component.namespace)
    ]


def in_words(
    found: Sequence[LeftBehind], command: Callable[[str, Key], str]
) -> Iterator[tuple[Key, str]]:
    """Say for each Component what it has left, and how to delete that."""
    for component in sorted({left.component for left in found}):
        objects = join_truncated(left.id for left in found if left.component == component)
        yield (
            component,
            f"has left behind {objects}; to delete that, run: {command('prune', component)}",
        )
