"""Components that wait for others, and are deleted before them."""

from collections import deque
from collections.abc import Callable, Iterable

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.spec import Component, SourceObject, read_component
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.takeover.released_status import read_status

Edges = Callable[[Key], Iterable[Key]]


def route(start: Key, goal: Key, edges: Edges) -> list[Key] | None:
    """Find the shortest path of at least one step, with both ends included."""
    came_from: dict[Key, Key] = {}
    frontier = deque([start])
    while frontier and goal not in came_from:
        here = frontier.popleft()
        for there in edges(here):
            if there not in came_from:
                came_from[there] = here
                frontier.append(there)
    if goal not in came_from:
        return None
    way = [goal, came_from[goal]]
    while way[-1] != start:
        way.append(came_from[way[-1]])
    return way[::-1]


def holders(key: Key, dependents: Iterable[Key], edges: Edges) -> list[Key]:
    """List the dependents that a deletion waits for: not those in a cycle, where none is first."""
    return sorted(dependent for dependent in dependents if not route(key, dependent, edges))


def refuse_cross_namespace(component: Component) -> None:
    source = component.source
    for key in (
        *([source.key] if isinstance(source, SourceObject) else []),
        *component.dependencies,
    ):
        if key.namespace != component.key.namespace:
            raise ComponentError(f"the reference to {key} is refused: noCrossNamespaceRefs is on")


def is_ready(obj: Json) -> bool:
    """Tell whether a Component is Ready at its current spec, and not held or rolled back."""
    status, metadata = obj.get("status") or {}, obj["metadata"]
    current = status.get("observedGeneration") == metadata.get("generation")
    held = status.get("rollback") or ROLLBACK_TO in annotations_of(obj)
    leaving = "deletionTimestamp" in metadata
    return current and status.get("state") == "Ready" and not held and not leaving


async def require_ready(component: Component, inputs: Inputs, read: Read, edges: Edges) -> None:
    own, artifact = component.key, inputs.artifact
    if cycle := route(own, own, lambda key: component.dependencies if key == own else edges(key)):
        raise ComponentError(f"the dependencies form a cycle: {' -> '.join(map(str, cycle))}")
    for key in component.dependencies:
        other = await read("components", key)
        if other is None:
            raise Retriable(f"the dependency {key} does not exist")
        if not is_ready(other):
            state = "is rolled back" if read_status(other).rollback else "is not ready"
            raise Retriable(f"the dependency {key} {state}")
        status = read_status(other)
        applied = Artifact("", status.last_applied_digest, status.last_applied_revision)
        # A pinned Component would otherwise stall once its dependency has moved ahead.
        if (
            not inputs.pinned
            and read_component(other).source == component.source
            and not artifact.same_as(applied)
        ):
            raise Retriable(
                f"the dependency {key} has the same source, but is not at {artifact.revision}"
            )
