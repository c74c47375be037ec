"""How a service takes part in the collection of its objects."""

from typing import Any, Protocol

from holdfast_common.kube.objects import Entry, Json


class Observer(Protocol):
    def observe(self, obj: Json) -> Any:
        """What to cache as `Marks.observed`. The watch gives it whole objects."""

    async def vetoes_collection(self, entry: Entry[Any]) -> bool:
        """Asked right before the object's deletion. It is asked again later."""

    def letting_go(self, uid: str) -> None:
        """The engine is about to release or collect this object."""

    async def load_journal(self) -> bytes:
        """What `save_journal` stored last, in any process. Raises KubeError while it is unknown."""

    async def save_journal(self, content: bytes) -> None:
        """Store the collections under way. Raises KubeError to hold back those that are new."""
