"""Applying manifests wave by wave, each as far as it is ready."""

import time
from datetime import UTC, datetime

from holdfast_common import ApiError
from holdfast_common.concurrency import each_of
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import NotServed
from holdfast_common.kube.objects import Json, Resource, annotations_of
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    PURGING,
    SCHEDULED,
    Id,
    Inventory,
    Item,
    owner_label,
)
from holdfast_component_reconciler.api.names import DIGEST, PAUSED
from holdfast_component_reconciler.apply import order
from holdfast_component_reconciler.apply.applier import Site, until_no_conflict
from holdfast_component_reconciler.apply.decision import (
    Action,
    Decision,
    decide,
    reapply_in,
    refuse_foreign,
)
from holdfast_component_reconciler.apply.fights import Fight
from holdfast_component_reconciler.apply.manifests import Manifest
from holdfast_component_reconciler.apply.pruner import Removal
from holdfast_component_reconciler.health.kstatus import CURRENT, TERMINATING, Health, assess

_MISSING = Health("NotFound", "it does not exist")
_ASK_AGAIN = 5.0
_LONGEST_COMPLAINT = 600


class Rollout:
    def __init__(self, site: Site, inventory: Inventory, reapply_interval: float) -> None:
        self._site = site
        self._inventory = inventory
        self._reapply_interval = reapply_interval
        self._progress = site.progress
        #: What the adoption check has just read.
        self._read_ahead: dict[Id, Json | None] = {}

    async def check_adoption(self, manifests: list[Manifest]) -> None:
        """Refuse the whole revision, before any write, if a new object is someone else's."""

        async def check(manifest: Manifest) -> str:
            item, site = manifest.item, self._site
            try:
                resource = await self._served(item)
                if resource and self._may_skip_reading(item):
                    self._read_ahead[item.id] = None
                elif resource:
                    live = self._read_ahead[item.id] = await site.read(resource, item)
                    if live and "deletionTimestamp" not in live["metadata"]:
                        refuse_foreign(item, live, site.owner)
            except NotServed:
                pass
            except (ComponentError, ApiError) as error:
                return str(error)
            return ""

        new = [each for each in manifests if each.item.id not in self._inventory.items]
        if refusals := [each for each in await each_of(new, check) if each]:
            self._progress.due.append(_ASK_AGAIN)  # no watch tells when its owner lets it go
            raise ComponentError(some_of(refusals, "; "))

    async def apply(self, manifests: list[Manifest]) -> bool:
        """True once every object is ready. Otherwise the site's progress says what is not."""
        stages = order.Stages(self._inventory, self._site.component.spec.additional_managed_types)
        waves = order.grouped(manifests, lambda each: each.item.apply_order)
        for at, wave in enumerate(waves):
            for stage in order.grouped(wave, lambda each: stages.of(each.item)):
                for group in order.grouped(stage, lambda each: order.apply_rank(each.item)):
                    if failures := [each for each in await each_of(group, self._settle) if each]:
                        raise ComponentError(some_of(failures, "; "))
                if self._progress.waiting:
                    return False
            following = waves[at + 1][0].item.apply_order if at + 1 < len(waves) else None
            if not await self._purge(
                [each for done in waves[: at + 1] for each in done], following
            ):
                return False
        return True

    async def observe(self) -> bool:
        """Judge from the inventory alone, since the manifests cannot be had. Applies nothing."""

        async def look(item: Item) -> None:
            resource = await self._site.follow(item, any_version=True)
            live = await self._site.read(resource, item) if resource else None
            stamp = annotations_of(live).get(DIGEST, "") if live else ""
            applied = stamp == item.digest or (is_upstreams(stamp) and item.phase != SCHEDULED)
            if live and applied and owner_label(live) == self._site.owner.label:
                self._record(item, assess(live))
            else:
                self._record(item, _MISSING._replace(why="it is not applied") if live else _MISSING)

        await each_of(
            [e for e in self._inventory if e.digest and e.phase not in (*PURGING, COMPLETED)], look
        )
        return not self._progress.waiting

    def _may_skip_reading(self, item: Item) -> bool:
        """If it exists after all, the create fails, and it is read then.

        A tenant always reads: what it may not read, it could never remove from its inventory.
        """
        site = self._site
        usual = item.adoption_policy != "Never" and not site.client.impersonated
        return usual and site.tracker.shows_no_owner(item.id)

    async def _served(self, item: Item) -> Resource | None:
        try:
            return await self._site.follow(item)
        except ApiError as error:
            if error.code != 503:  # an APIService whose backend is not up yet
                raise
            return None

    async def _settle(self, manifest: Manifest) -> str:
        """Returns why the object could not be written, if so."""
        item, site = manifest.item, self._site
        if item.phase in (*PURGING, COMPLETED):
            return ""
        try:
            verdict = await self._look_and_act(manifest)
        except NotServed:
            site.target.mapper.forget(item.api_version)
            verdict = None
        except ApiError as error:
            return f"{item.id} ({manifest.origin}): {_complaint(error, item)}"
        except ComponentError as error:
            return str(error)
        if verdict is None:
            verdict = Health("Unknown", f"{item.api_version} does not serve its kind yet")
            self._progress.poll = True
        self._record(item, verdict)
        if verdict.ready and (due := self._reapply_in(manifest)) is not None and due > 0:
            self._progress.due.append(due)
        return ""

    async def _look_and_act(self, manifest: Manifest) -> Health | None:
        item, site = manifest.item, self._site
        resource = await self._served(item)
        if resource is None or resource.namespaced != bool(item.namespace):
            return None
        reapply = (due := self._reapply_in(manifest)) is not None and due <= 0
        if not reapply and (known := site.tracker.settled(item.id, item.digest)):
            return known

        async def attempt() -> Health:
            # Every write is guarded by what was read, so an older read does no harm.
            ahead = item.id in self._read_ahead
            live = self._read_ahead.pop(item.id) if ahead else await site.read(resource, item)
            decision = decide(manifest, live, site.owner, reapply=reapply)
            return await self._act(decision, resource, manifest, live)

        if verdict := await until_no_conflict(attempt):
            return verdict
        self._progress.poll = True
        return Health("InProgress", "it keeps changing while it is written")

    async def _act(
        self, decision: Decision, resource: Resource, manifest: Manifest, live: Json | None
    ) -> Health:
        item, site, action = manifest.item, self._site, decision.action
        if action is Action.COMPLETE:
            item.phase = COMPLETED
            return CURRENT
        if decision.undoes and self._backs_off(item, decision):
            return assess(live) if live else _MISSING
        if live is not None:
            if action is Action.PAUSE:
                self._progress.notes.append(f"{item.id} is left alone, as {PAUSED} asks")
                return assess(live)
            leaving = action in (Action.RECREATE, Action.AWAIT_DELETION)
            if leaving and (live := await site.delete(resource, item, live)):
                self._progress.poll |= owner_label(live) != site.owner.label
                return TERMINATING
        written = await self._write(action, resource, manifest, live)
        site.saw(item, written)
        differs = live is None or live["metadata"].get("resourceVersion") != written[
            "metadata"
        ].get("resourceVersion")
        if action not in (Action.NONE, Action.RESTAMP) or not item.last_applied_at:
            item.last_applied_at = timestamp(datetime.now(UTC))
        if item.phase == SCHEDULED or live is None:
            item.phase = "Updating" if live else "Creating"
        if differs and decision.undoes:
            site.tracker.fights.setdefault(item.id, Fight()).note_repair(time.monotonic())
            site.changed(resource, written, "DriftCorrected", decision.undoes)
        elif differs:
            site.changed(
                resource, written, *(("Updated", "updated") if live else ("Created", "created"))
            )
        verdict = assess(written)
        if verdict.ready and item.managed_types and item.phase != "Ready":
            site.target.mapper.forget()
        site.tracker.seen[item.id] = site.tracker.seen[item.id]._replace(
            settled=(item.digest, verdict)
        )
        return verdict

    async def _write(
        self, action: Action, resource: Resource, manifest: Manifest, live: Json | None
    ) -> Json:
        site = self._site
        if live is None:
            return await site.create(resource, manifest)
        writes = {
            Action.APPLY: site.apply,
            Action.REPLACE: site.replace,
            Action.RESTAMP: site.restamp,
        }
        return await writes[action](resource, manifest, live) if action in writes else live

    def _backs_off(self, item: Item, decision: Decision) -> bool:
        fight = self._site.tracker.fights.get(item.id)
        if not fight or not (wait := fight.wait(time.monotonic())):
            return False
        self._progress.due.append(wait)
        self._progress.fights.append(
            f"{item.id} keeps being changed back ({decision.undoes}), so repairs are slowed down"
        )
        return True

    def _reapply_in(self, manifest: Manifest) -> float | None:
        return reapply_in(manifest, self._reapply_interval, datetime.now(UTC))

    def _record(self, item: Item, verdict: Health) -> None:
        item.status = "" if item.phase == COMPLETED else verdict.status
        if not verdict.ready:
            self._progress.waiting.append(f"{item.id}: {verdict.why}")
        elif item.phase not in (SCHEDULED, COMPLETED):
            item.phase = "Ready"

    async def _purge(self, done: list[Manifest], next_wave: int | None) -> bool:
        due = [
            each.item
            for each in done
            if each.options.purge_order is not None
            and (next_wave is None or each.options.purge_order < next_wave)
            and each.item.phase != COMPLETED
        ]
        if starting := [each for each in due if each.phase not in PURGING]:
            for item in starting:
                item.phase = PURGING[0]
            await self._site.checkpoint()  # or after a crash it would be created again
        return await Removal(self._site, self._inventory).purge(due)


def _complaint(error: ApiError, item: Item) -> str:
    """The API server may quote a whole Pod template before it gives the reason."""
    text, half = str(error), _LONGEST_COMPLAINT // 2
    if len(text) > _LONGEST_COMPLAINT:
        text = f"{text[:half].rpartition(' ')[0]} [...] {text[-half:].partition(' ')[2]}"
    if error.code == 422 and item.last_applied_at and item.update_policy != "Recreate":
        text += ". If the object cannot be changed in place, the update policy recreate replaces it"
    return text
