"""What a Component has to know of other Components and of its own past, to adopt or remove."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from holdfast_common import Key
from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import Id, Inventory
from holdfast_component_reconciler.api.revision import Content
from holdfast_component_reconciler.api.spec import TypePattern

#: The Components that ask for other Components' objects, by the ends of those objects' UIDs.
Receivers = Mapping[str, Key]


class Nested(NamedTuple):
    """The Components that one deploys and keeps."""

    keys: frozenset[Key]
    #: Those that it has just written, so that a cache may lack them or have their old spec.
    written: frozenset[Key]


class Heirs(NamedTuple):
    """The Components of the same source to which objects may be moving."""

    #: By object, the Component that has yet to deploy it.
    known: dict[Id, Key]
    #: The Components that may want any object, but cannot be rendered.
    possible: list[Key]


class Peers(Protocol):
    """The other Components of the cluster."""

    async def find(self, key: Key) -> tuple[Json, Inventory] | None:
        """Read a Component and its inventory, or None if it is gone. Raises if in doubt."""

    async def receivers(self) -> Receivers: ...

    async def users(self, id_: Id) -> Collection[Key]:
        """List the Components that act as this account, or reach their cluster by this Secret."""

    async def heirs(self, nested: Nested) -> Heirs: ...

    async def is_dropping(self, key: Key, id_: Id) -> bool:
        """Tell whether that Component follows the same source, which no longer has the object."""


@dataclass(frozen=True)
class RemovalContext:
    """What a decision to adopt or remove needs from beyond the Component's own objects."""

    #: The service's own identity, in its own cluster.
    own_client: Client
    data_kinds: Sequence[TypePattern]
    peers: Peers
    #: Gives the newest stored revision that has the object, if there is one.
    content_with: Callable[[Id], Awaitable[Content | None]]
