"""Planning a restore: what it needs from the bin, and what the cluster has already."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import NotServed
from holdfast_common.kube.objects import (
    CLAIMS,
    CRDS,
    NAMESPACES,
    VOLUMES,
    Json,
    Key,
    Resource,
    key_of,
)
from holdfast_common.kube.reviews import Right
from holdfast_recycle_bin.deletions import DeletedObject
from holdfast_recycle_bin.reader import Contents
from holdfast_recycle_bin.records import Damaged
from holdfast_recycle_bin.restore.bodies import is_custom, rank_of
from holdfast_recycle_bin.restore.steps import Action, Step, decide, decide_claim

_MOST_SEPARATE_READS = 5
_READ_WHOLE = CLAIMS.kind, VOLUMES.kind, "ServiceAccount"


class Planner:
    """Makes one plan. It only reads."""

    def __init__(self, client: Client, contents: Contents) -> None:
        self._client = client
        self._live: dict[tuple[str, Key], Json | None] = {}
        self._unserved: set[Resource] = set()
        #: The last object of each kind and name that the bin has.
        self._newest = {
            (obj.record.resource.group_kind, obj.record.key): obj
            for deletion in reversed(contents.deletions)
            for obj in deletion.objects
        }

    async def plan(self, objects: Iterable[DeletedObject]) -> list[Step]:
        """Decide about the objects, in the order of their creation. Raises KubeError.

        A Namespace, CRD or volume that they need is added if the bin has it.
        """
        steps = {(step.resource.group_kind, step.key): step for step in map(_step_of, objects)}
        await self._read([(step.resource, step.key) for step in steps.values()])
        needs = {need for step in steps.values() for need in self._needs(step)}
        await self._read(needs)
        for resource, key in needs:
            place = resource.group_kind, key
            if not self._live[place] and place not in steps and place in self._newest:
                steps[place] = _step_of(self._newest[place])
        decided: dict[tuple[str, Key], Step] = {}
        for place, step in sorted(steps.items(), key=lambda pair: rank_of(pair[1].resource)):
            decided[place] = self._decide(step, decided) if step.state else step
        # Its claim says what a lost volume means.
        claimed = {step.volume_name for step in decided.values()}
        return [
            step
            for step in decided.values()
            if not (step.resource == VOLUMES and step.has_failed and step.key.name in claimed)
        ]

    def _needs(self, step: Step) -> Iterator[tuple[Resource, Key]]:
        if step.key.namespace:
            yield NAMESPACES, Key("", step.key.namespace)
        if is_custom(step.resource):
            yield CRDS, Key("", step.resource.qualified_name)
        if step.volume_name:
            yield VOLUMES, Key("", step.volume_name)

    def _decide(self, step: Step, earlier: dict[tuple[str, Key], Step]) -> Step:
        live = self._live[step.resource.group_kind, step.key]
        step = decide(step, live)
        for resource, key in self._needs(step):
            found, coming = (
                self._live[resource.group_kind, key],
                earlier.get((resource.group_kind, key)),
            )
            if coming and coming.action is Action.CREATE:
                found = coming.state | {"metadata": {}}
            if resource is VOLUMES:
                step = decide_claim(step, live, found)
            elif step.action is not Action.CREATE:
                continue
            elif found and "deletionTimestamp" in found["metadata"]:
                step = step.becoming(Action.BLOCKED, f"its {resource.kind} is still being deleted")
            elif not found and resource is NAMESPACES:
                step = step.becoming(Action.BLOCKED, "its Namespace is missing; create that first")
            elif resource is CRDS and step.resource in self._unserved and not coming:
                why = f"{step.resource.api_version} does not serve its kind; install its CRD first"
                step = step.becoming(Action.BLOCKED, why)
        return step

    async def _read(self, wanted: Iterable[tuple[Resource, Key]]) -> None:
        groups = defaultdict[tuple[Resource, str], list[Key]](list)
        for resource, key in wanted:
            if (resource.group_kind, key) not in self._live:
                self._live[resource.group_kind, key] = None
                groups[resource, key.namespace].append(key)

        async def read(place: tuple[Resource, str]) -> None:
            (resource, namespace), keys = place, groups[place]
            slim = resource.kind not in _READ_WHOLE
            try:
                if len(keys) > _MOST_SEPARATE_READS:
                    listed = self._client.items(resource, Selection(namespace, metadata_only=slim))
                    found = {key_of(obj): obj async for obj in listed}
                else:
                    reads = (
                        (k, await self._client.find(resource, k, metadata_only=slim)) for k in keys
                    )
                    found = {key: obj async for key, obj in reads if obj}
            except NotServed:
                self._unserved.add(resource)
                return
            self._live |= {(resource.group_kind, key): found.get(key) for key in keys}

        await gather_limited(list(groups), read)


def _step_of(obj: DeletedObject) -> Step:
    record = obj.record
    try:
        state = obj.state
        if (key_of(state), state["metadata"]["uid"]) != (record.key, record.uid):
            raise Damaged("it is about another object")
        return Step(record.resource, record.key, record.uid, state)
    except (Damaged, KeyError, TypeError) as error:
        why = error if isinstance(error, Damaged) else "it holds no object"
        return Step(
            record.resource,
            record.key,
            record.uid,
            {},
            Action.LOST,
            f"its record is damaged: {why}",
        )


def rights_for(steps: Sequence[Step]) -> list[Right]:
    """List what the user must be allowed to do, so that no restore stops halfway for that."""
    rights = dict[Right, None]()
    for step in steps:
        verbs = ("create", "patch") if step.action is Action.CREATE else ("patch",)
        for verb in verbs if step.is_restored else ():
            rights[Right(verb, step.resource, step.key.namespace)] = None
        if step.action is Action.CREATE and step.volume_name:
            rights[Right("patch", VOLUMES)] = None
    return list(rights)
