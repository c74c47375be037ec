"""The watched Components and sets, as rows that a list can be filtered by at once."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from holdfast_cli.components import Components
from holdfast_cli.errors import CommandError
from holdfast_common import Key, KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Json, Resource, key_of, labels_of
from holdfast_component_reconciler.facade import SET, Owner
from holdfast_inspect.session import Session
from holdfast_inspect.sets import set_needs_of, set_status_of
from holdfast_inspect.status import needs_of, status_of

_LOOK_AGAIN = 3.0


class Row(NamedTuple):
    """A Component or set in a list."""

    key: Key
    is_set: bool
    #: What `holdfast status -o json` gives.
    status: Json
    needs: tuple[str, ...]
    labels: dict[str, str]
    #: What a search looks through, in lower case.
    words: str
    parent: Key | None = None
    dependencies: tuple[Key, ...] = ()

    @property
    def set_key(self) -> Key | None:
        return Key(self.key.namespace, self.labels[SET]) if SET in self.labels else None


def _row_of(session: Session, obj: Json, *, is_set: bool) -> Row:
    key, status = key_of(obj), (set_status_of if is_set else status_of)(session, obj)
    words = f"{key} {status['sourceRevision']} {status['reason']} {status['message']}".lower()
    if is_set:
        return Row(key, is_set, status, set_needs_of(obj), labels_of(obj), words)
    named = (obj.get("spec") or {}).get("dependencies") or ()
    dependencies = tuple(Key(d.get("namespace") or key.namespace, d["name"]) for d in named)
    parent = Owner.named_by(obj)
    return Row(
        key,
        is_set,
        status,
        needs_of(obj),
        labels_of(obj),
        words,
        parent and parent.key,
        dependencies,
    )


class Estate:
    """Watches all that the user may see: every namespace, or else their own."""

    def __init__(self, session: Session) -> None:
        self._session = session
        #: None until the cluster is known to serve them.
        self.components: Components | None = None
        #: The one namespace that is watched, or None for all.
        self.namespace = session.namespace
        #: Why nothing is watched yet.
        self.obstacle: Exception | None = None
        #: Each is called with the row that has changed, or with None if all may have.
        self.on_change: list[Callable[[Row | None], None]] = []
        self._informers: dict[bool, Informer[Row]] = {}

    @property
    def is_loaded(self) -> bool:
        return bool(self._informers) and all(i.synced.is_set() for i in self._informers.values())

    @property
    def outage(self) -> KubeError | None:
        """Why the rows may be out of date."""
        failures = (informer.failure for informer in self._informers.values())
        return next((f for f in failures if f and not isinstance(f, Forbidden)), None)

    def __iter__(self) -> Iterator[Row]:
        return (entry.fields for informer in self._informers.values() for entry in informer.cache)

    def __len__(self) -> int:
        return sum(len(informer.cache) for informer in self._informers.values())

    def get(self, key: Key, *, is_set: bool = False) -> Row | None:
        entry = is_set in self._informers and self._informers[is_set].cache.get(key)
        return entry.fields if entry else None

    async def run(self) -> None:
        while not self._informers:
            try:
                await self._start()
            except (CommandError, KubeError) as error:
                self.obstacle = error
                self._tell(None)
                await asyncio.sleep(_LOOK_AGAIN)
        self.obstacle = None
        await asyncio.gather(*(informer.run() for informer in self._informers.values()))

    async def _start(self) -> None:
        session = dataclasses.replace(self._session, discovery=Discovery(self._session.client))
        self.components = components = await Components.of(session)
        try:
            await session.client.current_version(components.resource, session.namespace)
        except Forbidden:
            self.namespace = session.default_namespace
            await session.client.current_version(components.resource, self.namespace)
        informers = {False: self._informer(components.resource, is_set=False)}
        with contextlib.suppress(Forbidden):
            if components.set_resource:
                await session.client.current_version(components.set_resource, self.namespace)
                informers[True] = self._informer(components.set_resource, is_set=True)
        self._informers = informers

    def _informer(self, resource: Resource, *, is_set: bool) -> Informer[Row]:
        row_of = functools.partial(_row_of, self._session, is_set=is_set)
        selection = Selection(self.namespace, page_size=200)
        informer = Informer(self._session.client, resource, row_of, selection, best_effort=True)

        def failed(error: KubeError) -> None:
            if isinstance(error, Forbidden):  # someone who may list but not watch gets polls
                informer.list_again()
            self._tell(None)

        informer.on_change.append(
            lambda old, new: self._tell(entry.fields if (entry := new or old) else None)
        )
        informer.on_sync.append(lambda: self._tell(None))
        informer.on_failure.append(failed)
        return informer

    def _tell(self, row: Row | None) -> None:
        for listener in self.on_change:
            listener(row)
