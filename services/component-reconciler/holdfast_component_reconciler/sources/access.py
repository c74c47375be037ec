"""What a git, Helm or OCI source is given, beside its spec."""

import asyncio
import base64
import math
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from holdfast_common import Key
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.remotes import LocalReference
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.polls import Ask, Polls
from holdfast_component_reconciler.sources.protocol import Read

T = TypeVar("T")


@dataclass(frozen=True)
class SecretData:
    """A Secret's data. It compares by content, so that in a cache's key it keeps tenants apart."""

    data: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    digest: str = field(default="", repr=False)

    def text(self, key: str) -> str:
        """Return a key's text, without the line break that a file often leaves at its end."""
        return self.data.get(key, b"").decode("utf-8-sig", errors="replace").rstrip("\r\n")


@dataclass
class Access:
    """The Secrets, downloads and polls of one Component's source, for one reconcile or poll."""

    namespace: str
    read: Read
    downloader: Downloader
    polls: Polls
    interval: float
    # Answers from before this time on the loop's clock are not used: a reconcile was requested.
    not_before: float = -math.inf
    #: When the first of the answers that were used is out of date.
    due: float = math.inf
    _secrets: dict[str, SecretData] = field(default_factory=dict)

    async def secret(self, reference: LocalReference | None) -> SecretData:
        """Read a Secret of the Component's namespace, or return an empty one for no reference."""
        if reference is None:
            return SecretData()
        if reference.name not in self._secrets:
            key = Key(self.namespace, reference.name)
            if (obj := await self.read("secrets", key)) is None:
                raise Retriable(f"Secret {key} does not exist")
            data = {k: base64.b64decode(v or "") for k, v in (obj.get("data") or {}).items()}
            self._secrets[key.name] = SecretData(data, digest_of(data))
        return self._secrets[reference.name]

    async def poll(self, key: Hashable, ask: Ask[T]) -> T:
        """Ask once an interval for all who share this key, which must hold their credentials."""
        try:
            return await self.polls.get(key, ask, self.interval, self.not_before)
        finally:
            self.due = min(self.due, self.polls.due(key, self.interval))

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Do work whose result cannot change, and keep that for all while someone uses it.

        A failure is retried as that of a poll is.
        """

        async def ask(last: tuple[T] | None) -> tuple[T]:
            return last or (await work(),)

        return (await self.polls.get(key, ask, self.interval, self.not_before))[0]

    async def unless_failed(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work unless it has just failed, so that other Components do not repeat that."""
        self.polls.raise_failure(key, self.interval, self.not_before)
        began = asyncio.get_running_loop().time()
        try:
            return await work()
        except ComponentError as error:
            self.polls.note_failure(key, error, began)
            raise
