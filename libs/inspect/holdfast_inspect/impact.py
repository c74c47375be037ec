"""What uses an object, through to the workloads."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from holdfast_common import Key
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_inspect.errors import BadQuestion
from holdfast_inspect.origins import Origin, origin_of
from holdfast_inspect.usage import NO_USERS_KNOWN, ReferringObject, Usage


@dataclass(eq=False)
class Impact:
    """An object, with all that uses it."""

    kind: str
    key: Key
    origin: Origin
    #: False for an owner that is shown only for what it has made.
    uses: bool = True
    used_by: list["Impact"] = field(default_factory=list)
    #: The objects that it has made and that use the same object.
    owns: list["Impact"] = field(default_factory=list)


async def impact_of(usage: Usage, resource: Resource, obj: Json) -> Impact:
    """Build the tree of what uses the object. `usage.unseen` then says what was not seen."""
    if not await usage.rules_for(resource):
        raise BadQuestion(NO_USERS_KNOWN.format(resource.qualified_name))
    subject = ReferringObject(resource, key_of(obj), obj["metadata"]["uid"], origin_of(obj))
    return await _follow(usage, subject, set())


async def _follow(usage: Usage, subject: ReferringObject, followed: set[str]) -> Impact:
    branch = Impact(subject.resource.kind, subject.key, subject.origin)
    if subject.uid not in followed:  # references may form a cycle
        followed.add(subject.uid)
        users = await usage.users(subject.resource, subject.key)
        branch.used_by = _under_owners(
            {referrer.uid: await _follow(usage, referrer, followed) for referrer in users}
        )
    return branch


def _under_owners(by_uid: dict[str, Impact]) -> list[Impact]:
    """Put Pods below their ReplicaSet, and that below its Deployment.

    The owner is shown even if its own template no longer names the object.
    """
    tops, placed = [], dict(by_uid)
    for branch in by_uid.values():
        owner = branch.origin.controller
        if owner is None or branch.kind not in ("Pod", "ReplicaSet", "Job"):
            tops.append(branch)
            continue
        if owner.uid not in placed:
            key = branch.key._replace(name=owner.name)
            placed[owner.uid] = Impact(owner.kind, key, Origin(), uses=False)
            tops.append(placed[owner.uid])
        cyclic = placed[owner.uid] is branch or placed[owner.uid] in owned_by(branch)
        (tops if cyclic else placed[owner.uid].owns).append(branch)
    return tops


def owned_by(branch: Impact) -> Iterator[Impact]:
    """Yield what it owns, at any depth."""
    for own in branch.owns:
        yield own
        yield from owned_by(own)
