"""How a service takes part in the collection of its objects."""

from typing import Any, Protocol

from holdfast_common.kube.objects import Entry, Json


class Observer(Protocol):
    """The hooks that the engine calls while it collects a service's objects."""

    def observe(self, obj: Json) -> Any:
        """Return what to cache as `Marks.observed`. The watch gives it whole objects."""

    async def vetoes_collection(self, entry: Entry[Any]) -> bool:
        """Tell whether to hold back the deletion that is due now. It is asked again later."""

    def letting_go(self, uid: str) -> None:
        """Note that the engine is about to release or collect this object."""

    async def load_journal(self) -> bytes:
        """Return what any process saved last. Raises KubeError while that is unknown."""

    async def save_journal(self, content: bytes) -> None:
        """Store the collections under way. Raises KubeError to hold back those that are new."""
