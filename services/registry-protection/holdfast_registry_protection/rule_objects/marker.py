"""Marking the objects whose deletion a rule refuses.

The admission policy reads the mark, so the refusal holds while no replica runs.
"""

import asyncio

from cachetools import TTLCache

from holdfast_common.kube.errors import Conflict, KubeError, NotFound
from holdfast_common.kube.objects import Entry, Json, Key
from holdfast_common.protection.binding import Marks
from holdfast_common.protection.guards import loss_in_words
from holdfast_common.protection.rules import mark_suffix
from holdfast_common.protection.running import RunningRule
from holdfast_common.runtime.iteration import Iteration
from holdfast_common.runtime.results import Requeue, Result
from holdfast_registry_protection.rule_objects.instances import Instances

#: A mark comes and goes at once, but its wording changes at most this often.
_REWORDING_PAUSE = 2.0


def mark_of(loss: str, uid: str) -> str:
    return loss and loss + mark_suffix(uid)


def release_patch(entry: Entry[object], finalizer: str, mark: str, value: str = "") -> Json:
    """Build the guarded patch that removes a rule's finalizer, and sets or removes its mark."""
    metadata: Json = {
        "resourceVersion": entry.resource_version,
        "annotations": {mark: value or None},
    }
    if finalizer in entry.finalizers:
        metadata["finalizers"] = [name for name in entry.finalizers if name != finalizer]
    return {"metadata": metadata}


class Marker:
    """Keeps one rule's marks current. Under a rule that only holds, it removes them."""

    def __init__(self, iteration: Iteration, running: RunningRule) -> None:
        view, bound = running.view, running.bound
        assert view.protected and bound.protected
        self._client, self._resource = iteration.client, bound.protected
        self._view, self._rule, self._objects = view, bound.rule, view.protected
        self._failures: dict[Key, str] = {}
        clock = asyncio.get_running_loop().time
        self._just_written = TTLCache[Key, None](10_000, _REWORDING_PAUSE, clock)
        controller = iteration.controller(
            f"{bound.rule.name}/marks",
            self._reconcile,
            view.protected,
            after_trying=view.others,
            all_keys=lambda: list(filter(self._is_concerned, self._objects.cache.keys())),
            follow_primary=False,
        )

        def touched(key: Key) -> None:
            if self._is_concerned(key):
                controller.enqueue(key)

        view.protected.on_key.append(touched)
        self.instances = None
        if bound.rule.guard == "crds":
            self.instances = Instances(iteration, view.protected, touched)
        if bound.rule.refuses:
            view.subscribe(touched, lambda _: None)
            for informer in view.others:
                informer.on_sync.append(controller.resync)

    def refusal(self) -> str | None:
        """Return the first write that the API server still refuses."""
        return next((f"{key}: {failure}" for key, failure in self._failures.items()), None)

    def has_caught_up(self) -> bool:
        if self.instances and not self.instances.has_looked:
            return False
        cache = self._objects.cache if self._rule.refuses else ()
        return all(entry.fields.mark or not self._wanted(entry) for entry in cache)

    def _is_concerned(self, key: Key) -> bool:
        entry = self._objects.cache.get(key)
        return key in self._failures or bool(entry and (self._rule.refuses or entry.fields.mark))

    def _wanted(self, entry: Entry[Marks]) -> str:
        """Return the mark that the object should have. What cannot be told stays as it is."""
        view, key, current = self._view, entry.key, entry.fields.mark
        in_namespace = view.selects_namespace(key)
        if not self._rule.refuses or not entry.fields.selected or in_namespace is False:
            return ""
        if entry.terminating or in_namespace is None:
            return current
        if self.instances:
            loss = self.instances.losses.get(key)
            return current if loss is None else mark_of(loss, entry.uid)
        if not view.wanted(key):
            return current if view.blind_spots() else ""
        return mark_of(loss_in_words(self._rule, key, list(view.holders(key))), entry.uid)

    async def _reconcile(self, key: Key) -> Result:
        self._failures.pop(key, None)
        if (entry := self._objects.cache.get(key)) is None:
            return None
        wanted, current = self._wanted(entry), entry.fields.mark
        # The rule may have held this kind before it was edited.
        obsolete = "" if self._rule.holds else self._rule.finalizer
        if wanted == current and obsolete not in entry.finalizers:
            return None
        if wanted and current and key in self._just_written:
            return Requeue(_REWORDING_PAUSE)
        patch = release_patch(entry, obsolete, self._rule.mark, wanted)
        try:
            await self._client.merge_patch(self._resource, key, patch, metadata_only=True)
        except NotFound:
            return None
        except KubeError as error:
            if not (error.transient or isinstance(error, Conflict)):
                self._failures[key] = f"cannot be marked: {error}"
            raise
        self._just_written[key] = None
        return None
