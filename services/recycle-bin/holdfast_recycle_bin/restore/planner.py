"""Planning a restore: what it needs from the bin, and what the cluster has already."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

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
    annotations_of,
    key_of,
)
from holdfast_common.kube.reviews import Right
from holdfast_recycle_bin.deletions import DeletedObject, Deletion
from holdfast_recycle_bin.names import RESTORED_FROM
from holdfast_recycle_bin.reader import Contents
from holdfast_recycle_bin.records import Damaged
from holdfast_recycle_bin.restore.bodies import is_custom, rank_of, used_by
from holdfast_recycle_bin.restore.steps import (
    READ_WHOLE,
    Action,
    Step,
    decide,
    decide_claim,
    decide_secret,
    why_unusable,
)

_MOST_SEPARATE_READS = 5
#: A Secret or ConfigMap that went longer than this before its workload was meant to go.
_SAME_OCCASION = 3600.0


class AmbiguousClaim(Exception):
    """The bin keeps several volumes for one claim's name, and no ID says which is meant."""

    def __init__(self, label: str, deletions: Sequence[Deletion]) -> None:
        super().__init__(label)
        self.label, self.deletions = label, deletions


class Planner:
    """Makes one plan. It only reads."""

    def __init__(self, client: Client, contents: Contents, ids: Sequence[str] = ()) -> None:
        """Set it up. `ids` are the beginnings of the IDs of the deletions that the user means."""
        self._client, self._ids = client, tuple(ids)
        self._live: dict[tuple[str, Key], Json | None] = {}
        self._unserved: set[Resource] = set()
        self._deletion_of = {obj: each for each in contents.deletions for obj in each.objects}
        #: The objects of each kind and name: those that an ID names first, and then the newest.
        self._deleted = defaultdict[tuple[str, Key], list[DeletedObject]](list)
        for obj in sorted(self._deletion_of, key=lambda obj: not self._is_named(obj)):
            self._deleted[obj.record.resource.group_kind, obj.record.key].append(obj)

    async def plan(self, objects: Iterable[DeletedObject]) -> list[Step]:
        """Decide about the objects, in the order of their creation. Raises KubeError.

        What they need is added if the bin has it: a Namespace, CRD or volume, and the claims and
        configuration of workloads. Raises AmbiguousClaim.
        """
        chosen = {(o.record.resource.group_kind, o.record.key): o for o in objects}
        used = {
            place: found
            for obj in chosen.values()
            for place, found in self._used_by(obj)
            if place not in chosen
        }
        await self._read((o.record.resource, o.record.key) for o in (chosen | used).values())
        chosen |= {place: obj for place, obj in used.items() if self._is_missing(place, obj)}
        steps = {place: self._step_of(obj) for place, obj in chosen.items()}
        needs = {need for step in steps.values() for need in self._needs(step)}
        await self._read(needs)
        for resource, key in needs:
            place = resource.group_kind, key
            if not self._live[place] and place not in steps and self._deleted[place]:
                steps[place] = self._step_of(self._deleted[place][0])
        for place, obj in chosen.items():
            await self._require_one_volume(obj, steps[place])
        with_data = {step.key.namespace for step in steps.values() if step.volume_name}
        decided: dict[tuple[str, Key], Step] = {}
        for place, step in sorted(steps.items(), key=lambda pair: rank_of(pair[1].resource)):
            decided[place] = self._decide(step, decided) if step.state else step
            if step.resource.group_kind == "Secret":
                beside_data = step.key.namespace in with_data
                live = self._live[place]
                decided[place] = decide_secret(decided[place], live, beside_data=beside_data)
        # Its claim says what a lost volume means.
        claimed = {step.volume_name for step in decided.values()}
        return [
            step
            for step in decided.values()
            if not (step.resource == VOLUMES and step.has_failed and step.key.name in claimed)
        ]

    def _is_named(self, obj: DeletedObject) -> bool:
        return self._deletion_of[obj].id.startswith(self._ids)

    def _step_of(self, obj: DeletedObject) -> Step:
        return replace(_step_of(obj), deletion=self._deletion_of[obj].id)

    def _used_by(self, user: DeletedObject) -> Iterator[tuple[tuple[str, Key], DeletedObject]]:
        """Yield what a workload names and the bin has, since a tool may have deleted that first."""
        for place in used_by(user.record.resource, _step_of(user).state):
            for obj in self._deleted.get(place, [])[:1]:
                if place[0] == CLAIMS.kind or obj.record.at >= user.record.at - _SAME_OCCASION:
                    yield place, obj

    def _is_missing(self, place: tuple[str, Key], obj: DeletedObject) -> bool:
        """Tell whether nothing has its name, or only what an earlier run has restored."""
        live = self._live[place]
        return not live or annotations_of(live).get(RESTORED_FROM) == obj.record.uid

    async def _require_one_volume(self, obj: DeletedObject, step: Step) -> None:
        """Refuse to guess between claims of one name, of which the newest is often an empty one."""
        place = CLAIMS.kind, step.key
        if not step.volume_name or self._is_named(obj) or self._live[place]:
            return
        kept = {step.volume_name: obj}
        for other, claim in ((other, _step_of(other)) for other in self._deleted[place]):
            if claim.volume_name and claim.volume_name not in kept:
                volume = await self._client.find(VOLUMES, Key("", claim.volume_name))
                kept |= {} if why_unusable(claim, volume) else {claim.volume_name: other}
        if len(kept) > 1:
            raise AmbiguousClaim(step.label, [self._deletion_of[each] for each in kept.values()])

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
            slim = resource.kind not in READ_WHOLE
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
