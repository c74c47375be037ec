"""Components that wait for others, and are deleted before them."""

from collections import deque
from collections.abc import Callable, Iterable

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.spec import Component, SourceObject, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.inputs.references import read_references
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.takeover.released_status import read_status
from holdfast_component_reconciler.workers.pool import Workers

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


def is_ready(obj: Json, status: Status) -> bool:
    """Tell whether a Component is Ready at its current spec, with none of it held back."""
    metadata = obj["metadata"]
    current = status.observed_generation == metadata.get("generation")
    held = status.rollback or ROLLBACK_TO in annotations_of(obj) or status.bookkeeping.behind
    leaving = "deletionTimestamp" in metadata
    return current and status.state == "Ready" and not held and not leaving


async def require_ready(
    component: Component, inputs: Inputs, read: Read, edges: Edges, workers: Workers
) -> None:
    own, artifact = component.key, inputs.artifact
    if cycle := route(own, own, lambda key: component.dependencies if key == own else edges(key)):
        raise ComponentError(f"the dependencies form a cycle: {' -> '.join(map(str, cycle))}")
    for key in component.dependencies:
        other = await read("components", key)
        if other is None:
            raise Retriable(f"the dependency {key} does not exist")
        status = read_status(other)
        if status.rollback:
            raise Retriable(f"the dependency {key} is rolled back")
        if status.bookkeeping.behind:
            raise Retriable(f"the dependency {key} has a paused object that lacks its last change")
        if not is_ready(other, status) or not await _has_current_inputs(other, read, workers):
            raise Retriable(f"the dependency {key} is not ready")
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


async def _has_current_inputs(obj: Json, read: Read, workers: Workers) -> bool:
    """Tell whether the status is about the Secrets and ConfigMaps as they are now.

    One that two Components share changes neither's generation, and either may be reconciled first.
    """
    status = read_status(obj)
    try:
        component = read_component(obj)
        if not status.artifact or not (
            component.spec.secret_names or component.spec.config_map_names
        ):
            return True
        references = await read_references(component, read, workers)
    except (ComponentError, Retriable):  # the dependency's own status reports it
        return False
    return lifecycle.is_current(status, references.digest_with(status.artifact), status.artifact)
