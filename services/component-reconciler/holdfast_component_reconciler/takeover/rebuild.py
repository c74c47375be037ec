"""Rebuilding a revision that is running but not stored, so that none of its random values change.

Such a revision was applied by upstream or by an earlier release, or its Secrets were lost.
"""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from holdfast_common.concurrency import gather_limited, in_thread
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
from holdfast_component_reconciler.plan.manifests import normalized
from holdfast_component_reconciler.render import lookups
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.takeover.random_values import (
    reconstructed,
    same_but_for_chance,
    with_deployed_values,
)
from holdfast_component_reconciler.takeover.shared_values import with_shared_values

#: Between the two renders, so that a timestamp in whole seconds differs too.
_TICK = 1.0
_LONGEST_NAME = 253
#: The start of a certificate or key, plain or in base64.
_PEM = re.compile(r"-----BEGIN |^LS0tLS1CRUdJTi")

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
    #: It is an ordinary upgrade, which renews certificates, dates and checksums as helm does.
    only_passwords: bool = False


#: All that is known is what the live objects say.
FROM_LIVE_OBJECTS = Rebuild(same_revision=False, same_inputs=False)
PASSWORDS = FROM_LIVE_OBJECTS._replace(only_passwords=True)
_SETTINGS = "ConfigMap", "Secret"


def needed(component: Component, status: Status, inventory: Inventory) -> Rebuild | None:
    """Say what is known of a deployed revision that is not stored, or None without objects."""
    running = status.stored_revision
    same_artifact = status.last_applied_digest == status.last_attempted_digest
    if not len(inventory):
        return None
    if running and running.number == status.revision:
        return Rebuild(same_revision=True, same_inputs=True)
    applied = same_artifact and status.applied_generation == status.observed_generation
    if not running and (applied or status.processing_since):
        # The status does not tell whether a Secret has changed since, or was ever applied.
        upstream = any(is_upstreams(item.digest) for item in inventory)
        return Rebuild(same_revision=True, same_inputs=upstream and not component.spec.secret_names)
    return FROM_LIVE_OBJECTS


async def as_applied(
    objects: Sequence[Rendered],
    render_again: Callable[[], Awaitable[Sequence[Rendered]]],
    inventory: Inventory,
    rebuild: Rebuild,
    functions: TemplateFunctions,
) -> tuple[Rendered, ...]:
    """Return the objects with the live value wherever a render is random."""
    namespace, clusters = functions.component.target_namespace, functions.clusters
    items = [_item_of(rendered.body, inventory, namespace) for rendered in objects]
    known = [
        (rendered, item)
        for rendered, item in zip(objects, items, strict=True)
        if item or rebuild.same_revision
    ]
    if all(item and is_original(rendered.body, item) for rendered, item in known):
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
        """Return the rebuilt object, and whether it is known to be as deployed."""
        if not (pair := pairs.get(at)) or is_original(pair.first.body, pair.item):
            return pair.first if pair else objects[at], bool(pair)
        item = pair.item
        if rebuild.only_passwords and item.kind not in _SETTINGS:
            return pair.first, False
        resource = await target.mapper.find(item.api_version, item.kind)
        live = await target.client.find(resource, item.id.key) if resource else None
        if not live or not (owner_label(live) or functions.component.is_taken_over):
            return pair.first, item.purged
        stamp = annotations_of(live).get(DIGEST, "")
        # An object that an unfinished rollout has not reached has an older render's values.
        reached = stamp == item.digest or (is_upstreams(stamp) and item.phase != SCHEDULED)
        if rebuild.same_revision and not reached:
            return pair.first, False
        body = await in_thread(_with_live_values, pair, live, all_chance, rebuild.only_passwords)
        return Rendered(body, pair.first.origin), (body.get("data") or {}) == (
            live.get("data") or {}
        )

    results = await gather_limited(range(len(objects)), rebuilt)
    kept = await in_thread(with_shared_values, objects, [rendered for rendered, _ in results])
    settings = (same for rendered, same in results if rendered.body["kind"] in _SETTINGS)
    if all_chance or all(settings):
        return tuple(kept)
    # A checksum over a changed setting has to change too, or the Pods would never get it.
    return tuple(
        _with_pod_annotations(rendered, fresh.body)
        for rendered, fresh in zip(kept, objects, strict=True)
    )


def _with_live_values(pair: _Pair, live: Json, all_chance: bool, only_passwords: bool) -> Json:
    item = pair.item
    try:  # with stringData folded into data, as the live object has it
        first, second = (
            normalized(obj, item.namespace or None) for obj in (pair.first.body, pair.second)
        )
    except ValueError:
        return pair.first.body  # the plan says what is wrong with it
    if not all_chance:
        fits = _same_when_decoded if item.kind == "Secret" else same_but_for_chance

        def keeps(*texts: str) -> bool:
            return fits(*texts) and not (only_passwords and _PEM.search(texts[0]))

        return dict(with_deployed_values(first, second, live, keeps))
    body: Json = with_deployed_values(first, second, live)
    if is_original(body, item):
        return body
    return reconstructed(body, live, lambda obj: is_original(obj, item)) or body


def _same_when_decoded(*texts: str) -> bool:
    try:
        return same_but_for_chance(
            *(base64.b64decode(text, validate=True).decode("latin-1") for text in texts)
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


def is_original(body: Json, item: Item) -> bool:
    """Tell whether the body is the one that the item was deployed from."""
    try:
        return digest_of(normalized(body, item.namespace or None)) == item.digest.partition("@")[0]
    except ValueError:
        return False


def _item_of(body: Json, inventory: Inventory, default_namespace: str) -> Item | None:
    return next(
        (item for item in inventory.candidates(body, default_namespace) if item.digest), None
    )


def _paired(
    first: Sequence[Rendered],
    items: Sequence[Item | None],
    second: Sequence[Rendered],
    inventory: Inventory,
) -> dict[int, _Pair]:
    """Pair each object with its second render and its item, by its position in `first`.

    An object with a random name gets the most similar unclaimed one.
    """
    others = {id_of(rendered.body): rendered for rendered in second}
    twins = [others.pop(id_of(rendered.body), None) for rendered in first]
    claimed = {item.id for item in items if item}
    unclaimed = _Similar(
        (item.id.type, item.name, item)
        for item in inventory
        if item.digest and item.id not in claimed
    )
    unpaired = _Similar((id_.type, id_.name, rendered) for id_, rendered in others.items())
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
        """Take the first thing that shares the longest start with the name. There has to be one."""
        start = next(start for start in _starts(name) if self.has(kind, start))
        return self._left.pop(self._starting[kind, start][-1])


def _starts(name: str) -> Iterator[str]:
    """Yield each start of a name, the longest first."""
    return (name[:end] for end in range(min(len(name), _LONGEST_NAME), -1, -1))


def _named(body: Json, name: str) -> Json:
    return {**body, "metadata": {**body["metadata"], "name": name}}
