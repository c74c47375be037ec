"""What a revision would change, as a value with one typed entry for each object.

Approval, `diff`, `why`, `prune` and `delete` all show these entries. The service asks the same
`decide` and `decide_removal` again just before each write, since the cluster may have changed.
"""

from dataclasses import dataclass
from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.kube.objects import Json, Resource
from holdfast_component_reconciler.api.inventory import Item
from holdfast_component_reconciler.plan.decision import Action
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.removal import Removal, Verdict


class PlannedWrite(NamedTuple):
    """What becomes of one of the revision's objects."""

    manifest: Manifest
    #: None if its kind is not served yet.
    resource: Resource | None
    live: Json | None
    action: Action
    #: The data that a recreation loses, in words.
    loss: str = ""


class PlannedRemoval(NamedTuple):
    """What becomes of an object that is no longer wanted."""

    item: Item
    #: As `Inspector.read` gives it.
    live: Json
    removal: Removal
    #: The nested Component that has the object; None for the one that was asked about.
    within: Key | None = None
    #: For a nested Component, why its own objects cannot be shown.
    unknown: str = ""

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])

    @property
    def goes(self) -> bool:
        return self.removal.verdict in (Verdict.DELETE, Verdict.WAIT)


@dataclass(frozen=True)
class ChangeSet:
    """All the writes and removals that a revision would cause."""

    writes: tuple[PlannedWrite, ...] = ()
    removals: tuple[PlannedRemoval, ...] = ()
