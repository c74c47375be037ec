"""Where the journal of collections is stored: in the ConfigMap that has the record of keeps."""

import base64
from collections.abc import Awaitable, Callable

import structlog

from holdfast_common import ApiError, Key, NotFound
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Conflict, Forbidden
from holdfast_common.kube.objects import CONFIG_MAPS

log = structlog.get_logger()

_ENTRY = "collections.v1"


class JournalStore:
    """The journal's entry in a ConfigMap. Without the rights, it warns and stores nothing."""

    def __init__(
        self, client: Client, config_map: Key, create: Callable[[], Awaitable[None]]
    ) -> None:
        self._client = client
        self._config_map = config_map
        self._create = create
        #: Guards each write, so that one which timed out cannot land on top of a later one.
        self._resource_version: str | None = None
        self._refusal = ""

    async def load(self) -> bytes:
        try:
            found = await self._client.find(CONFIG_MAPS, self._config_map)
        except Forbidden as error:
            self._warn(error)
            return b""
        return base64.b64decode(((found or {}).get("binaryData") or {}).get(_ENTRY, ""))

    async def save(self, content: bytes) -> None:
        try:
            try:
                await self._patch(content)
            except (Conflict, NotFound):  # a keep was recorded, or the ConfigMap was deleted
                await self._patch(content)
        except (Forbidden, NotFound) as error:
            # NotFound now means that the ConfigMap's namespace does not exist.
            self._warn(error)

    async def _patch(self, content: bytes) -> None:
        client, key = self._client, self._config_map
        version, self._resource_version = self._resource_version, None
        if version is None:
            if not (found := await client.find(CONFIG_MAPS, key, metadata_only=True)):
                await self._create()
                found = await client.get(CONFIG_MAPS, key, metadata_only=True)
            version = found["metadata"]["resourceVersion"]
        patch = {
            "metadata": {"resourceVersion": version},
            "binaryData": {_ENTRY: base64.b64encode(content).decode() or None},
        }
        written = await client.merge_patch(CONFIG_MAPS, key, patch, metadata_only=True)
        self._resource_version = written["metadata"]["resourceVersion"]

    def _warn(self, error: ApiError) -> None:
        if str(error) != self._refusal:
            self._refusal = str(error)
            log.warning("collections under way are remembered only in memory", error=str(error))
