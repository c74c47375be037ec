"""Taking back a deletion that a rule still holds.

Kubernetes cannot cancel a deletion, so the object is let go and created again. A copy is stored
first, from which a second run finishes the job if the first is interrupted.
"""

import hashlib
import zlib
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import AlreadyExists, Invalid, KubeError
from holdfast_common.kube.objects import SECRETS, Json, Key, Resource, key_of
from holdfast_common.kube.parts import part_of, read_parts, secret_of, split
from holdfast_recycle_bin.names import COPY_TYPE
from holdfast_recycle_bin.records import Damaged, unpack
from holdfast_recycle_bin.restore.bodies import body_of
from holdfast_recycle_bin.restore.dependents import Dependent, set_owner
from holdfast_recycle_bin.restore.restorer import Restorer
from holdfast_recycle_bin.restore.steps import Action, Step, decide, step_of


class Copy(msgspec.Struct, frozen=True, tag="v1", tag_field="format"):
    """A held object, with all that it takes to put it back."""

    state: Json
    dependents: list[Dependent]


@dataclass(frozen=True)
class TakeBack:
    """The plan for one held object."""

    resource: Resource
    copy: Copy
    #: The finalizers of the rules.
    finalizers: Collection[str]

    @property
    def step(self) -> Step:
        return step_of(self.resource, self.copy.state)


def _stem(resource: Resource, key: Key) -> Key:
    digest = hashlib.sha256(f"{resource.group_kind}/{key.name}".encode()).hexdigest()[:16]
    # Only administrators may write in kube-system, so no tenant can plant a copy there.
    return Key(key.namespace or "kube-system", f"holdfast-restore.{digest}")


async def find_copy(client: Client, resource: Resource, key: Key) -> Copy | None:
    """Read the copy that an interrupted run has left. Raises KubeError and Damaged."""
    if not (secrets := await read_parts(client, _stem(resource, key))):
        return None
    try:
        copy = unpack(b"".join(map(part_of, secrets)), Copy)
        places = {dependent.key.namespace for dependent in copy.dependents if key.namespace}
        if step_of(resource, copy.state).key != key or places - {key.namespace}:
            raise Damaged("it is about another object")
    except (Damaged, KeyError, TypeError) as error:
        why = error if isinstance(error, Damaged) else "it holds no object"
        raise Damaged(f"its copy in the Secret {key_of(secrets[0])} is damaged: {why}") from None
    return copy


async def take_back(client: Client, plan: TakeBack, patience: float) -> Step:
    """Replace the held object by one that is not deleted. Raises KubeError."""
    resource, step, dependents = plan.resource, plan.step, plan.copy.dependents
    stem = _stem(resource, step.key)
    live = await client.find(resource, step.key)
    if live and live["metadata"]["uid"] == step.uid:
        step = step_of(resource, live)
        await _require_creatable(client, resource, body_of(resource, live, plan.finalizers))
        await _store(client, stem, Copy(live, dependents))
        await gather_limited(dependents, lambda dependent: set_owner(client, dependent, None))
        guard = {"resourceVersion": live["metadata"]["resourceVersion"]}
        patch = {"metadata": guard | {"finalizers": None}}
        await client.merge_patch(resource, step.key, patch, metadata_only=True)
        live = None
    restorer = Restorer(client, patience, with_status=True, dropped_finalizers=plan.finalizers)
    (step,) = await restorer.run([decide(step, live)])
    if not step.is_restored:
        return step.becoming(Action.BLOCKED, f"{step.note}; its copy stays in the Secret {stem}.0")
    uid = (await client.get(resource, step.key, metadata_only=True))["metadata"]["uid"]
    await gather_limited(dependents, lambda dependent: set_owner(client, dependent, uid))
    await _remove(client, stem)
    return step


async def _require_creatable(client: Client, resource: Resource, body: Json) -> None:
    """Raise now what would keep the object from being created, while it still exists."""
    try:
        await client.create(resource, body, dry_run=True)
    except AlreadyExists:
        return  # the API server checks that last
    except Invalid as error:
        taken = all("clusterIP" in field or "odePort" in field for field in error.fields)
        if resource.group_kind != "Service" or not taken:  # a Service has its addresses itself
            raise KubeError(f"it could not be created again: {sorted(error.fields)}") from None


async def _store(client: Client, stem: Key, copy: Copy) -> None:
    await _remove(client, stem)
    for key, part in split(stem, zlib.compress(msgspec.json.encode(copy))).items():
        await client.create(SECRETS, secret_of(key._asdict(), COPY_TYPE, part))


async def _remove(client: Client, stem: Key) -> None:
    of_type = Selection(stem.namespace, fields=f"type={COPY_TYPE}", metadata_only=True)
    for secret in [secret async for secret in client.items(SECRETS, of_type)]:
        if key_of(secret).name.rpartition(".")[0] == stem.name:
            uid = secret["metadata"]["uid"]
            await client.delete(SECRETS, key_of(secret), uid=uid, resource_version=None)
