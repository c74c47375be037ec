"""Hearing from notifier that a repository has had a push, which only means: poll it now."""

import asyncio
from collections.abc import Callable

from holdfast_common import Iteration, Key
from holdfast_common.kube.objects import CONFIG_MAPS, Entry
from holdfast_common.pushes import EVERYWHERE, PUSHES, key_of_push
from holdfast_component_reconciler.api.remotes import PolledReference

#: Tells whether a source, as an object of that namespace uses it, has had a push.
IsPushed = Callable[[Key, object], bool]


class Pushes:
    """Watches the ConfigMap in which notifier notes the pushes."""

    def __init__(self, iteration: Iteration, namespace: str) -> None:
        #: Each is also given the time on the event loop's clock. Earlier answers are out of date.
        self.on_push: list[Callable[[IsPushed, float], None]] = []
        iteration.watch(
            CONFIG_MAPS,
            lambda obj: dict(obj.get("data") or {}),
            fields=f"metadata.name={PUSHES},metadata.namespace={namespace}",
            all_namespaces=True,
            best_effort=True,
        ).on_change.append(self._changed)

    def _changed(
        self, old: Entry[dict[str, str]] | None, new: Entry[dict[str, str]] | None
    ) -> None:
        before, after = (entry.fields if entry else {} for entry in (old, new))
        if not (pushed := {key for key, time in after.items() if before.get(key) != time}):
            return
        known: dict[tuple[str, PolledReference], bool] = {}

        def is_pushed(user: Key, source: object) -> bool:
            if not isinstance(source, PolledReference):
                return False
            if (asked := (user.namespace, source)) not in known:
                keys = (
                    key_of_push(scope, source.repository) for scope in (user.namespace, EVERYWHERE)
                )
                known[asked] = not pushed.isdisjoint(keys)
            return known[asked]

        for listener in self.on_push:
            listener(is_pushed, asyncio.get_running_loop().time())
