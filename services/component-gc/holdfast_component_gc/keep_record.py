"""Which Components are kept, written down where a write to a Component cannot erase it."""

import asyncio
import contextlib
from collections.abc import KeysView
from typing import NamedTuple

import structlog

from holdfast_common import ApiError, Key, NotFound
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import AlreadyExists
from holdfast_common.kube.objects import CONFIG_MAPS

log = structlog.get_logger()

_LONGEST_VALUE = 200


class Kept(NamedTuple):
    """What is recorded of a kept Component."""

    uid: str
    #: The value of its `keep` annotation.
    value: str


class KeepRecord:
    """The kept Components, in a ConfigMap with `<namespace>/<name> <value>` under each UID.

    If the API server refuses that, the record lives in memory alone.
    """

    def __init__(self, client: Client, config_map: Key) -> None:
        self._client = client
        self._config_map = config_map
        self._wanted: dict[Key, Kept] = {}
        self._stored: dict[Key, dict[str, str]] = {}
        self._loaded = False
        self._lock = asyncio.Lock()
        self._refusal = ""

    def get(self, key: Key) -> Kept | None:
        return self._wanted.get(key)

    @property
    def components(self) -> KeysView[Key]:
        return self._wanted.keys()

    def remember(self, key: Key, uid: str, value: str) -> None:
        self._wanted[key] = Kept(uid, value[:_LONGEST_VALUE])

    def forget(self, key: Key) -> None:
        self._wanted.pop(key, None)

    async def load(self) -> None:
        """Read the record, once, since only the leader writes it.

        Raises KubeError while its content is unknown.
        """
        async with self._lock:
            if self._loaded:
                return
            found = None
            try:
                found = await self._client.find(CONFIG_MAPS, self._config_map)
            except ApiError as error:
                self._tolerate(error)
            for uid, text in ((found or {}).get("data") or {}).items():
                where, _, value = text.partition(" ")
                namespace, _, name = where.partition("/")
                self._stored.setdefault(Key(namespace, name), {})[uid] = value
                self._wanted.setdefault(Key(namespace, name), Kept(uid, value))
            self._loaded = True

    async def save(self, key: Key) -> None:
        """Bring the ConfigMap up to date for one Component."""
        wanted = {kept.uid: kept.value} if (kept := self.get(key)) else {}
        stored = self._stored.get(key, {})
        if wanted == stored:
            return
        data = dict.fromkeys(stored) | {uid: f"{key} {value}" for uid, value in wanted.items()}
        try:
            await self._patch(data)
        except ApiError as error:
            self._tolerate(error)
            return
        self._stored[key] = wanted
        if not wanted:
            del self._stored[key]

    async def create(self) -> None:
        """Make the ConfigMap. Someone may have deleted it, so it gets all that it held."""
        data = {
            uid: f"{key} {value}"
            for key, stored in self._stored.items()
            for uid, value in stored.items()
        }
        body = {"metadata": self._config_map._asdict(), "data": data}
        with contextlib.suppress(AlreadyExists):
            await self._client.create(CONFIG_MAPS, body)

    async def _patch(self, data: dict[str, str | None]) -> None:
        client, key = self._client, self._config_map
        try:
            await client.merge_patch(CONFIG_MAPS, key, {"data": data}, metadata_only=True)
        except NotFound:
            await self.create()
            await client.merge_patch(CONFIG_MAPS, key, {"data": data}, metadata_only=True)

    def _tolerate(self, error: ApiError) -> None:
        if error.transient:
            raise error
        if str(error) != self._refusal:
            self._refusal = str(error)
            log.warning("kept Components are remembered only until a restart", error=str(error))
