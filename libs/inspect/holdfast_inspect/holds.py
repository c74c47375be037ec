"""The tree in which `why` explains an object."""

from dataclasses import dataclass, field

from holdfast_common import Key
from holdfast_inspect.origins import Origin

USED_BY, CONTAINS, WAITS_FOR = "used by", "contains", "waits for"


@dataclass
class Hold:
    """A finalizer on an object, or one that it should have."""

    finalizer: str
    #: None for a finalizer that is not Holdfast's.
    service: str | None = None
    present: bool = True
    note: str = ""
    holders: list["Node"] = field(default_factory=list)
    #: How many of the holders, from the first on, have been looked into.
    explained: int = 0
    #: Whether it is Kubernetes's own finalizer, which goes with a namespace's or CRD's contents.
    contents: bool = False
    #: A command that takes it off whatever holds it, with a warning.
    override: tuple[str, str] | None = None


@dataclass
class Node:
    """An object in the tree, with what holds it."""

    kind: str
    resource: str
    namespace: str
    name: str
    terminating_since: str | None
    uid: str = ""
    origin: Origin = field(default_factory=Origin)
    #: What it is to the object above it.
    relation: str = USED_BY
    holds: list[Hold] = field(default_factory=list)
    #: Further facts, a line each.
    details: list[str] = field(default_factory=list)
    #: On the root, the flags that chose the cluster. Its advice repeats them.
    cluster_flags: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.kind} {Key(self.namespace, self.name)}"
