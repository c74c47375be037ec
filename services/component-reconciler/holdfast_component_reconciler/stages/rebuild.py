"""Rebuilding a revision that is running but not stored, so that none of its random values change.

Such a revision was applied by upstream or by an earlier release, or its Secrets were lost.
"""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from holdfast_common.concurrency import each_of, in_thread
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.digests import digest_of, is_upstreams
from holdfast_component_reconciler.api.inventory import (
    SCHEDULED,
    Inventory,
    Item,
    id_of,
    owner_label,
    type_of,
)
from holdfast_component_reconciler.api.names import DIGEST
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.manifests import normalized
from holdfast_component_reconciler.render import lookups
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.revisions.random_values import (
    reconstructed,
    same_but_for_chance,
    with_deployed_values,
)

#: Between the two renders, so that a timestamp in whole seconds differs too.
_TICK = 1.0
_LONGEST_NAME = 253

T = TypeVar("T")


class _Pair(NamedTuple):
    """An object of the first render, the same of the second, and its item in the inventory."""

    first: Rendered
    second: Json
    item: Item


class Rebuild(NamedTuple):
    """What is known about the objects that are deployed."""

    #: They are those of `status.revision`, so no hook runs and no object is added.
    same_revision: bool
    #: They were rendered from the very inputs that there are now.
    same_inputs: bool


#: All that is known is what the live objects say.
FROM_LIVE_OBJECTS = Rebuild(same_revision=False, same_inputs=False)


def needed(component: Component, status: Status, inventory: Inventory) -> Rebuild | None:
    """For a Component with no revision in the store. None if it has no objects."""
    running = status.stored_revision
    same_artifact = status.last_applied_digest == status.last_attempted_digest
    if not len(inventory):
        return None
    if running and running.number == status.revision:
        return Rebuild(same_revision=True, same_inputs=True)
    applied = same_artifact and status.applied_generation == status.observed_generation
    if not running and (applied or status.processing_since):
        # The status does not tell whether a Secret has changed since, or was ever applied.
        upstream = any(is_upstreams(each.digest) for each in inventory)
        return Rebuild(same_revision=True, same_inputs=upstream and not component.spec.secret_names)
    return FROM_LIVE_OBJECTS


async def as_applied(
    objects: Sequence[Rendered],
    render_again: Callable[[], Awaitable[Sequence[Rendered]]],
    inventory: Inventory,
    rebuild: Rebuild,
    functions: TemplateFunctions,
) -> tuple[Rendered, ...]:
    """The objects, with the live value wherever a render is random."""
    namespace, clusters = functions.component.target_namespace, functions.clusters
    items = [_item_of(each.body, inventory, namespace) for each in objects]
    known = [
        (e, item) for e, item in zip(objects, items, strict=True) if item or rebuild.same_revision
    ]
    if all(item and _is_original(e.body, item) for e, item in known):
        return tuple(objects)
    await asyncio.sleep(_TICK)
    pairs = _paired(
        objects, items, await render_again(), inventory if rebuild.same_revision else Inventory()
    )
    target = await clusters.target()
    # If nothing that the render reads can have changed, every difference from the past is chance.
    all_chance = rebuild.same_inputs and not lookups.finds_objects(
        lookups.record(functions, objects)
    )

    async def rebuilt(at: int) -> tuple[Rendered, bool]:
        """The object, and whether it is known to be as deployed."""
        if not (pair := pairs.get(at)) or _is_original(pair.first.body, pair.item):
            return pair.first if pair else objects[at], bool(pair)
        item = pair.item
        resource = await target.mapper.find(item.api_version, item.kind)
        live = await target.client.find(resource, item.id.key) if resource else None
        if not live or not owner_label(live):
            return pair.first, item.purged
        stamp = annotations_of(live).get(DIGEST, "")
        # An object that an unfinished rollout has not reached has an older render's values.
        reached = stamp == item.digest or (is_upstreams(stamp) and item.phase != SCHEDULED)
        if rebuild.same_revision and not reached:
            return pair.first, False
        body = await in_thread(_with_live_values, pair, live, all_chance)
        return Rendered(body, pair.first.origin), (body.get("data") or {}) == (
            live.get("data") or {}
        )

    results = await each_of(range(len(objects)), rebuilt)
    settings = (same for each, same in results if each.body["kind"] in ("ConfigMap", "Secret"))
    if all_chance or all(settings):
        return tuple(each for each, _ in results)
    # A checksum over a changed setting has to change too, or the Pods would never get it.
    return tuple(
        _with_pod_annotations(each, fresh.body)
        for (each, _), fresh in zip(results, objects, strict=True)
    )


def _with_live_values(pair: _Pair, live: Json, all_chance: bool) -> Json:
    item = pair.item
    try:  # with stringData folded into data, as the live object has it
        first, second = (
            normalized(e, item.namespace or None) for e in (pair.first.body, pair.second)
        )
    except ValueError:
        return pair.first.body  # the plan says what is wrong with it
    if not all_chance:
        fits = _same_when_decoded if item.kind == "Secret" else same_but_for_chance
        return dict(with_deployed_values(first, second, live, fits))
    body: Json = with_deployed_values(first, second, live)
    if _is_original(body, item):
        return body
    return reconstructed(body, live, lambda each: _is_original(each, item)) or body


def _same_when_decoded(*texts: str) -> bool:
    try:
        return same_but_for_chance(
            *(base64.b64decode(e, validate=True).decode("latin-1") for e in texts)
        )
    except ValueError:  # such as an annotation
        return same_but_for_chance(*texts)


def _with_pod_annotations(rendered: Rendered, fresh: Json) -> Rendered:
    match rendered.body, fresh:
        case (
            {"spec": {"template": dict(template)}},
            {"spec": {"template": {"metadata": metadata}}},
        ):
            spec = {**rendered.body["spec"], "template": {**template, "metadata": metadata}}
            return Rendered({**rendered.body, "spec": spec}, rendered.origin)
    return rendered


def _is_original(body: Json, item: Item) -> bool:
    try:
        return digest_of(normalized(body, item.namespace or None)) == item.digest.partition("@")[0]
    except ValueError:
        return False


def _item_of(body: Json, inventory: Inventory, default_namespace: str) -> Item | None:
    return next((e for e in inventory.candidates(body, default_namespace) if e.digest), None)


def _paired(
    first: Sequence[Rendered],
    items: Sequence[Item | None],
    second: Sequence[Rendered],
    inventory: Inventory,
) -> dict[int, _Pair]:
    """By position in `first`. An object with a random name gets the most similar unclaimed one."""
    others = {id_of(each.body): each for each in second}
    twins = [others.pop(id_of(each.body), None) for each in first]
    claimed = {each.id for each in items if each}
    unclaimed = _Similar(
        (e.id.type, e.name, e) for e in inventory if e.digest and e.id not in claimed
    )
    unpaired = _Similar((id_.type, id_.name, each) for id_, each in others.items())
    pairs = {}
    for at, (rendered, twin, item) in enumerate(zip(first, twins, items, strict=True)):
        if twin and item:
            pairs[at] = _Pair(rendered, twin.body, item)
        elif not twin and not item:
            kind, name = type_of(rendered.body), str(rendered.body["metadata"].get("name"))
            if unpaired.has(kind) and unclaimed.has(kind):
                other, item = unpaired.take(kind, name), unclaimed.take(kind, name)
                renamed = Rendered(_named(rendered.body, item.name), rendered.origin)
                pairs[at] = _Pair(renamed, _named(other.body, item.name), item)
    return pairs


class _Similar(Generic[T]):
    """Things of several kinds. Each can be taken once, by a name that begins like its own."""

    def __init__(self, things: Iterable[tuple[Hashable, str, T]]) -> None:
        self._left: dict[int, T] = {}
        #: By a kind and each start of a name, the things' numbers. The first is at the end.
        self._starting: dict[tuple[Hashable, str], list[int]] = {}
        for at, (kind, name, thing) in reversed(list(enumerate(things))):
            self._left[at] = thing
            for start in _starts(name):
                self._starting.setdefault((kind, start), []).append(at)

    def has(self, kind: Hashable, start: str = "") -> bool:
        numbers = self._starting.get((kind, start), [])
        while numbers and numbers[-1] not in self._left:
            numbers.pop()
        return bool(numbers)

    def take(self, kind: Hashable, name: str) -> T:
        """The first of those that share the longest start with the name. There has to be one."""
        start = next(each for each in _starts(name) if self.has(kind, each))
        return self._left.pop(self._starting[kind, start][-1])


def _starts(name: str) -> Iterator[str]:
    """The longest first."""
    return (name[:end] for end in range(min(len(name), _LONGEST_NAME), -1, -1))


def _named(body: Json, name: str) -> Json:
    return {**body, "metadata": {**body["metadata"], "name": name}}
