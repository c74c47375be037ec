"""Carrying out a restore's plan.

Dependents are created before their owners, and get their owner references afterwards. An operator
that saw its resource first would make a new password before the old one was back.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Collection, Sequence

import tenacity

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client
from holdfast_common.kube.crds import is_established
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.errors import (
    AlreadyExists,
    ApiError,
    Invalid,
    KubeError,
    NotFound,
    NotServed,
)
from holdfast_common.kube.objects import CLAIMS, CRDS, VOLUMES, Json, Key, annotations_of
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_recycle_bin.names import RESTORED_FROM
from holdfast_recycle_bin.restore.bodies import (
    FIRST_ACTIVE_RANK,
    body_of,
    dropped_fields,
    is_custom,
    rank_of,
    without_taken_addresses,
)
from holdfast_recycle_bin.restore.steps import (
    ALREADY_BACK,
    CREATOR,
    Action,
    Step,
    decide,
    why_unusable,
)

_FINISHER = "holdfast"
_NEEDED_BY_WORKLOADS = CLAIMS.kind, "Secret"


class _NotYet(KubeError):
    transient = True


class Restorer:
    """Restores the objects of one plan. It overwrites nothing, so it may be run again."""

    def __init__(
        self,
        client: Client,
        patience: float,
        *,
        with_status: bool = False,
        dropped_finalizers: Collection[str] = (),
    ) -> None:
        """Set it up. `patience` is the seconds for which it waits for the cluster, in all."""
        self._client, self._discovery = client, Discovery(client)
        self._deadline = asyncio.get_running_loop().time() + patience
        self._with_status, self._dropped_finalizers = with_status, dropped_finalizers
        #: By their old UIDs, the objects that this run has created or found restored.
        self._restored: dict[str, Json] = {}
        #: The old UIDs of the objects that a later run may still create.
        self._blocked = set[str]()

    async def run(self, plan: Sequence[Step]) -> list[Step]:
        """Return the steps as they have turned out."""
        done: list[Step] = []
        for rank, steps in _stages(plan):
            # Without its claim or Secret, a workload or an operator would make an empty one.
            missing = {
                step.key.namespace: step.label
                for step in done
                if step.action is Action.BLOCKED and step.resource.kind in _NEEDED_BY_WORKLOADS
                if rank >= FIRST_ACTIVE_RANK
            }
            ready = [
                step.becoming(Action.BLOCKED, f"it waits for {missing[step.key.namespace]}")
                if step.action is Action.CREATE and step.key.namespace in missing
                else step
                for step in steps
            ]
            done += await gather_limited(ready, lambda step: self._tried(self._create, step))
        self._blocked = {step.uid for step in done if step.action is Action.BLOCKED}
        done = await gather_limited(done, lambda step: self._tried(self._finish, step))
        return await gather_limited(done, lambda step: self._tried(self._confirm_binding, step))

    async def _tried(self, work: Callable[[Step], Awaitable[Step]], step: Step) -> Step:
        """Do some work on a step, again while the cluster is not ready. A failure is its own."""
        if not step.is_restored:
            return step
        clock = asyncio.get_running_loop().time
        try:
            done: Step = await tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception(_may_pass),
                stop=lambda _: clock() >= self._deadline,
                wait=tenacity.wait_exponential(0.05, 1),
                reraise=True,
            )(work, step)
        except KubeError as error:
            return step.becoming(Action.BLOCKED, _without_values(step, error))
        return done

    async def _create(self, step: Step) -> Step:
        resource, body = step.resource, body_of(step.resource, step.state, self._dropped_finalizers)
        if step.action is Action.CREATE:
            try:
                if step.volume_name:
                    # A volume that was reserved for a refused claim would never be reclaimed.
                    await self._client.create(resource, body, dry_run=True)
                    if why := await self._reserve_volume(step):
                        return step.becoming(Action.LOST, why)
                return await self._post(step, body)
            except AlreadyExists:
                pass
        live = await self._client.get(resource, step.key)
        found = decide(step, live)
        if found.action is Action.FILL_IN:
            body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
            live = await self._client.merge_patch(resource, step.key, body, field_manager=CREATOR)
        elif found.action is Action.LEAVE and step.volume_name:
            return step.becoming(Action.BLOCKED, "a new claim has just taken its name")
        elif found.action is not Action.FINISH:
            return found
        await self._note_restored(step, live)
        return step

    async def _post(self, step: Step, body: Json) -> Step:
        given_up, live = list[str](), None
        while live is None:
            try:
                live = await self._client.create(step.resource, body, field_manager=CREATOR)
            except Invalid as error:
                if step.resource.group_kind != "Service":
                    raise
                # Addresses are checked before the name, so its own earlier creation refuses them.
                if await self._client.find(step.resource, step.key, metadata_only=True):
                    raise AlreadyExists(409, "it exists") from None
                body, taken = without_taken_addresses(body, error.fields)
                if not taken:
                    raise
                given_up += taken
        await self._note_restored(step, live)
        notes = [f"{' and '.join(given_up)} was taken, so it has a new one"] if given_up else []
        if step.resource.group_kind == "Service" and body["spec"].get("type") == "LoadBalancer":
            notes.append("its load balancer is new, and may have another address")
        if body.get("type") == "kubernetes.io/service-account-token":
            notes.append("its token is new")
        if is_custom(step.resource) and (dropped := list(dropped_fields(body, live))):
            notes.append(f"its CRD no longer has {', '.join(dropped[:10])}, so that was dropped")
        return step.becoming(Action.CREATE, "; ".join(notes))

    async def _note_restored(self, step: Step, live: Json) -> None:
        self._restored[step.uid] = {"metadata": live["metadata"]}
        if step.resource.group_kind == CRDS.group_kind and not is_established(live):
            raise _NotYet("it does not become established")

    async def _reserve_volume(self, claim: Step) -> str:
        """Free the volume from the old claim's UID, but not its name. Returns why that fails."""
        key = Key("", claim.volume_name)

        async def attempt() -> str:
            volume = await self._client.find(VOLUMES, key)
            if volume and volume["spec"].get("claimRef", {}).get("uid") not in (None, claim.uid):
                live = await self._client.find(CLAIMS, claim.key, metadata_only=True)
                if live and annotations_of(live).get(RESTORED_FROM) == claim.uid:
                    return ""  # an attempt whose answer was lost has created it
            if (why := why_unusable(claim, volume)) or not volume:
                return why
            guard = {"resourceVersion": volume["metadata"]["resourceVersion"]}
            patch = {
                "metadata": guard,
                "spec": {"claimRef": {"uid": None, "resourceVersion": None}},
            }
            await self._client.merge_patch(VOLUMES, key, patch, metadata_only=True)
            return ""

        return await retry_on_conflict(attempt)

    async def _finish(self, step: Step) -> Step:
        """Give the object its owners back, and its field managers, which later applies need."""
        old, live = step.state["metadata"], self._restored[step.uid]["metadata"]
        if not any(entry["manager"] == CREATOR for entry in live.get("managedFields") or ()):
            return (
                step.becoming(step.action, ALREADY_BACK) if step.action is Action.FINISH else step
            )
        owners, gone = list[Json](), list[str]()
        for reference in old.get("ownerReferences") or ():
            if reference["uid"] in self._blocked:
                return step  # the run that creates its owner finishes it
            if uid := await self._owner_now(step, reference):
                owners.append(reference | {"uid": uid})
            else:
                gone.append(f"{reference['kind']} {reference['name']}")
        if self._with_status and is_custom(step.resource) and step.state.get("status"):
            await self._restore_status(step)

        async def attempt() -> None:
            patch = {"metadata": _finished(old, live, owners)}
            await self._client.merge_patch(
                step.resource, step.key, patch, metadata_only=True, field_manager=_FINISHER
            )

        async def read_again() -> None:
            nonlocal live
            now = (await self._client.get(step.resource, step.key, metadata_only=True))["metadata"]
            if now["uid"] != live["uid"]:
                raise KubeError("it has been deleted again")
            live = now

        try:
            await retry_on_conflict(attempt, read_again)
        except NotFound:
            raise KubeError("it has been deleted again") from None
        lone = f"its owner {' and '.join(gone)} is gone, so it has none" if gone else ""
        return step.becoming(step.action, "; ".join(filter(None, [step.note, lone])))

    async def _owner_now(self, step: Step, reference: Json) -> str:
        """Return the UID of what stands for an owner now, or "" if nothing does."""
        if restored := self._restored.get(reference["uid"]):
            return str(restored["metadata"]["uid"])
        served = (await self._discovery.resources(reference["apiVersion"])).values()
        for kind in (resource for resource in served if resource.kind == reference["kind"]):
            key = Key(step.key.namespace if kind.namespaced else "", reference["name"])
            owner = await self._client.find(kind, key, metadata_only=True)
            # A later Pod of that name is another run, whose end must not take the object along.
            if owner and "deletionTimestamp" not in owner["metadata"]:
                uid = str(owner["metadata"]["uid"])
                return uid if kind.kind != "Pod" or uid == reference["uid"] else ""
        return ""

    async def _restore_status(self, step: Step) -> None:
        patch = {"metadata": {"uid": self._restored[step.uid]["metadata"]["uid"]}}
        try:
            await self._client.merge_patch(
                step.resource,
                step.key,
                patch | {"status": step.state["status"]},
                subresource="status",
                field_manager=_FINISHER,
            )
        except (NotFound, NotServed):
            return  # the kind has no such subresource, so the status came with the object

    async def _confirm_binding(self, step: Step) -> Step:
        if step.volume_name:
            phase = (await self._client.get(CLAIMS, step.key))["status"].get("phase")
            if phase != "Bound":
                raise _NotYet(f"it was created, but is {phase} and not bound to its old volume yet")
        return step


def _stages(plan: Sequence[Step]) -> list[tuple[int, list[Step]]]:
    """Split the steps into those that may be created at once: by kind, and dependents first."""
    owners = {
        step.uid: [owner["uid"] for owner in step.state["metadata"].get("ownerReferences") or ()]
        for step in plan
        if step.state
    }

    def order(step: Step) -> tuple[int, int]:
        seen, above, depth = {step.uid}, {step.uid}, 0
        while above := {uid for own in above for uid in owners.get(own, ())} - seen:
            seen, depth = seen | above, depth + 1
        return rank_of(step.resource), -depth

    stages = itertools.groupby(sorted(plan, key=order), order)
    return [(rank, list(steps)) for (rank, _), steps in stages]


def _finished(old: Json, live: Json, owners: list[Json]) -> Json:
    """Build the guarded patch of the metadata. What others have added since the creation stays."""

    def identity(entry: Json) -> tuple[object, ...]:
        return entry.get("manager"), entry.get("operation"), entry.get("subresource")

    earlier = (
        entry for entry in old.get("managedFields") or () if entry.get("subresource") != "status"
    )
    managers = {identity(entry): entry for entry in (*(live.get("managedFields") or ()), *earlier)}
    metadata: Json = {"resourceVersion": live["resourceVersion"]}
    # A list with one empty entry is how to ask for no field managers.
    metadata["managedFields"] = [e for e in managers.values() if e.get("manager") != CREATOR] or [
        {}
    ]
    present = live.get("ownerReferences") or []
    if added := [owner for owner in owners if owner["uid"] not in {o["uid"] for o in present}]:
        controlled = any(owner.get("controller") for owner in present)
        metadata["ownerReferences"] = present + [
            owner for owner in added if not (controlled and owner.get("controller"))
        ]
    return metadata


def _may_pass(error: BaseException) -> bool:
    """Tell whether waiting may help: a new CRD, Namespace or operator takes a moment."""
    no_account = isinstance(error, ApiError) and "error looking up service account" in error.message
    transient = isinstance(error, KubeError) and error.transient
    return transient or no_account or isinstance(error, NotServed)


def _without_values(step: Step, error: KubeError) -> str:
    """Word an error. One that is about a Secret's content may quote it."""
    if step.resource.group_kind == "Secret" and isinstance(error, Invalid):
        return f"the API server refuses its {', '.join(sorted(error.fields)) or 'content'}"
    return str(error)
