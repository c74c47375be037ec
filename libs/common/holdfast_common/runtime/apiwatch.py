"""A service's own APIWatch: how crdwatch learns what it needs, and tells it to look again."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

import structlog

from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import API_WATCHES, LEASES, Entry, Json, Key, annotations_of
from holdfast_common.runtime.election import Elector
from holdfast_common.runtime.iteration import ManagerContext
from holdfast_common.runtime.supervision import supervised

log = structlog.get_logger()

_FIELD_MANAGER = "holdfast-apiwatch"
#: The digest of the spec that a service last applied. It tells another instance from an editor.
_REGISTERED = "holdfast.dev/registered"
SETTINGS = "holdfast.dev/settings"
#: All of an object's annotations may take 256 KiB.
_LONGEST_SETTINGS = 200_000
_FIRST_RETRY = 1.0


class _Fields(NamedTuple):
    spec: Json
    #: The status is only a signal, so all that matters is whether it changed.
    signal: tuple[object, ...]
    registered: str | None


def _fields(obj: Json) -> _Fields:
    status = obj.get("status") or {}
    signal = status.get("revision"), status.get("digest")
    return _Fields(obj.get("spec") or {}, signal, annotations_of(obj).get(_REGISTERED))


class ApiWatchLink:
    """Registers the service's APIWatch, and has discovery rechecked when its status changes.

    This is best effort: without the CRD or the rights, the service falls back on its own polling.
    """

    def __init__(
        self,
        manager_context: ManagerContext,
        key: Key,
        recheck: Callable[[], None],
        elector: Elector | None,
    ) -> None:
        config = manager_context.config
        self._manager_context = manager_context
        self._key = key
        self._recheck = recheck
        self._elector = elector
        self._changed = asyncio.Event()
        self._spec = {
            "watchedResources": {
                name: watched.model_dump(by_alias=True, exclude_none=True)
                | ({"optional": True} if name in config.awaited else {})
                for name, watched in config.watched.items()
            },
            "features": {
                n: feature.model_dump(by_alias=True) for n, feature in config.features.items()
            },
        }
        settings = json.dumps({"kind": type(config).__name__, **config.published})
        self._digest = hashlib.sha256(json.dumps([self._spec, settings]).encode()).hexdigest()[:16]
        self._annotations = {_REGISTERED: self._digest}
        if config.published and len(settings) <= _LONGEST_SETTINGS:
            self._annotations[SETTINGS] = settings
        self._informer = Informer(
            manager_context.client,
            API_WATCHES,
            _fields,
            Selection(key.namespace, fields=f"metadata.name={key.name}"),
            watch_timeout=config.client.watch_timeout,
            best_effort=True,
        )
        self._informer.on_change.append(self._on_change)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(supervised(self._informer.run, RuntimeError))
            await self._informer.tried.wait()
            if self._informer.failure:
                log.info("no APIWatch; polling discovery instead", why=str(self._informer.failure))
                await self._informer.synced.wait()
                self._recheck()
            if not self._manager_context.config.read_only:
                await self._manager_context.elected.wait()
                await self._keep_registered()

    def _on_change(self, old: Entry[_Fields] | None, new: Entry[_Fields] | None) -> None:
        self._changed.set()
        if new and any(new.fields.signal) and (not old or old.fields.signal != new.fields.signal):
            self._recheck()

    async def _keep_registered(self) -> None:
        applied: tuple[str, int] | None = None
        pause, complaint, had_its_turn = _FIRST_RETRY, "", False
        while True:
            self._changed.clear()
            found = self._informer.cache.get(self._key)
            # Entries that someone else added survive an apply, so equality alone would loop.
            if found and (
                (found.fields.spec, found.fields.registered) == (self._spec, self._digest)
                or applied == (found.uid, found.generation)
                or (had_its_turn and self._gives_way_to(found))
            ):
                had_its_turn = True
                await self._changed.wait()
                continue
            try:
                metadata = (await self._apply())["metadata"]
                applied, pause, complaint = (
                    (metadata["uid"], metadata["generation"]),
                    _FIRST_RETRY,
                    "",
                )
                had_its_turn = True
                wait = self._manager_context.config.client.discovery_period
            except KubeError as error:
                if complaint != (complaint := str(error)):
                    log.warning("cannot register the APIWatch", error=complaint)
                wait, pause = max(pause, error.retry_after), min(pause * 2, 30.0)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._changed.wait()

    def _gives_way_to(self, found: Entry[_Fields]) -> bool:
        """Tell whether to leave the APIWatch to another instance that has registered it.

        Instances without a Lease may share the name, and would overwrite each other for ever.
        """
        return self._elector is None and found.fields.registered not in (None, self._digest)

    async def _apply(self) -> Json:
        metadata: Json = {**self._key._asdict(), "annotations": self._annotations}
        # The Lease owns it, so that removing the Lease, as an uninstall does, leaves nothing.
        if self._elector:
            lease = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "name": self._key.name}
            metadata["ownerReferences"] = [{**lease, "uid": self._elector.uid}]
        obj = {
            "apiVersion": API_WATCHES.api_version,
            "kind": API_WATCHES.kind,
            "metadata": metadata,
            "spec": self._spec,
        }
        return await self._manager_context.client.apply(
            API_WATCHES, obj, field_manager=_FIELD_MANAGER
        )
