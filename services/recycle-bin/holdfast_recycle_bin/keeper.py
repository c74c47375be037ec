"""The controllers that keep the volumes of deleted claims."""

import contextlib
from datetime import UTC, datetime, timedelta

from holdfast_common import (
    Iteration,
    Key,
    KubeError,
    NotFound,
    Requeue,
    add_finalizer,
    remove_finalizer,
)
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import Conflict
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import CLAIMS, VOLUMES, Entry, entry_of
from holdfast_common.runtime.results import Result
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.metrics import Metrics
from holdfast_recycle_bin.names import KEEP_VOLUME, KEPT_UNTIL, OWN_POLICY
from holdfast_recycle_bin.volumes import (
    POLICY,
    RETAIN,
    ClaimStep,
    Volume,
    VolumeStep,
    give_back_patch,
    next_for_claim,
    next_for_volume,
    policy_patch,
    volume_name_of,
    volume_of,
)


class Keeper:
    """Carries out the steps of `volumes.py`."""

    def __init__(
        self, iteration: Iteration, config: RecycleBinConfiguration, metrics: Metrics
    ) -> None:
        self._client, self._events, self._config = iteration.client, iteration.events, config
        self._claims = claims = iteration.watch(CLAIMS, volume_name_of)
        self._volumes = volumes = iteration.watch(VOLUMES, volume_of)
        of_claims = iteration.controller("claim", self._reconcile_claim, claims, after=[volumes])
        iteration.controller("volume", self._reconcile_volume, volumes)

        def on_volume(*sides: Entry[Volume] | None) -> None:
            for side in sides:
                if side and claims.cache.get(side.fields.claim):
                    of_claims.enqueue(side.fields.claim)

        volumes.on_change.append(on_volume)
        metrics.kept_volumes.set_function(lambda: sum(v.fields.is_kept for v in volumes.cache))

    async def _reconcile_claim(self, key: Key) -> Result:
        if (claim := self._claims.cache.get(key)) is None:
            return None
        name, enabled = Key("", claim.fields), self._config.volume_retention > 0
        volume = self._volumes.cache.get(name)
        step = next_for_claim(claim, volume.fields if volume else None, enabled=enabled)
        if step is ClaimStep.REMOVE_FINALIZER:  # only the API server may say that it is safe
            live = await self._client.find(VOLUMES, name)
            volume = entry_of(live, volume_of(live)) if live else None
            step = next_for_claim(claim, volume.fields if volume else None, enabled=enabled)
        try:
            if step is ClaimStep.ADD_FINALIZER:
                await add_finalizer(self._client, CLAIMS, claim, KEEP_VOLUME)
            elif step is ClaimStep.RETAIN_VOLUME and volume:
                patch = policy_patch(volume, RETAIN, volume.fields.policy)
                await self._client.merge_patch(VOLUMES, name, patch, metadata_only=True)
            elif step is ClaimStep.GIVE_POLICY_BACK and volume:
                await self._give_back(volume, "it is bound again")
            elif step is ClaimStep.REMOVE_FINALIZER:
                await remove_finalizer(self._client, CLAIMS, claim, KEEP_VOLUME)
        except NotFound:
            pass  # the watch brings what has changed
        except KubeError as error:
            if not (error.transient or isinstance(error, Conflict)):
                subject = ObjectReference(CLAIMS, key, claim.uid)
                self._events.warning(subject, "WriteFailed", f"cannot keep its volume: {error}")
            raise
        return None

    async def _reconcile_volume(self, key: Key) -> Result:
        volume, now = self._volumes.cache.get(key), datetime.now(UTC)
        if volume is None or self._config.namespace not in ("", volume.fields.claim.namespace):
            return None
        fields, subject = volume.fields, ObjectReference(VOLUMES, key, volume.uid)
        step = next_for_volume(fields, now)
        with contextlib.suppress(NotFound):
            if step is VolumeStep.START_CLOCK:
                until = timestamp(now + timedelta(seconds=self._config.volume_retention))
                guard = {"resourceVersion": volume.resource_version}
                patch = {"metadata": guard | {"annotations": {KEPT_UNTIL: until}}}
                await self._client.merge_patch(VOLUMES, key, patch, metadata_only=True)
                message = (
                    f"its claim {fields.claim} was deleted, and it is kept until {until}; "
                    f"to keep it for good, remove the annotation {OWN_POLICY}"
                )
                self._events.normal(subject, "VolumeKept", message)
            elif step is VolumeStep.GIVE_POLICY_BACK:
                await self._give_back(volume, "its time in the recycle bin is over")
        due = fields.kept_until if step is VolumeStep.WAIT else None
        return Requeue((due - now).total_seconds()) if due else None

    async def _give_back(self, volume: Entry[Volume], why: str) -> None:
        patch = give_back_patch(volume)
        await self._client.merge_patch(VOLUMES, volume.key, patch, metadata_only=True)
        message = f"{why}, so its reclaim policy is {patch['spec'][POLICY]} again"
        subject = ObjectReference(VOLUMES, volume.key, volume.uid)
        self._events.normal(subject, "PolicyRestored", message)
