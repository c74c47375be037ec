"""Which existing objects a Component may take."""

import contextlib
import dataclasses

import pytest

from holdfast_common import Key
from holdfast_component_reconciler.api.inventory import Inventory, Owner
from holdfast_component_reconciler.api.names import LEFT_BEHIND, OWNER_ID
from holdfast_component_reconciler.apply.adoption import Adopter, may_write
from holdfast_component_reconciler.errors import ComponentError
from tests.unit.component_reconciler.builders import (
    OWNER,
    component,
    config_map,
    deployed,
    manifests,
)

OTHER, ABROAD = Owner.of("cluster", "team/other"), Owner.of("abroad", "team/other")
RESTORED = Owner.of("abroad", "home/app")
RENDERED, OBSOLETE = deployed(config_map("a")), deployed(config_map("a"), digest="")
REMOTE = {"kubeConfig": {"secretRef": {"name": "remote"}}}


@dataclasses.dataclass
class Peers:
    """Has the Component `team/other`, unless its inventory is None."""

    inventory: Inventory | None = dataclasses.field(default_factory=lambda: RENDERED)
    revision: int = 1
    drops: bool = False

    async def find(self, key):
        assert key == Key("team", "other")
        obj = {"metadata": key._asdict(), "status": {"revision": self.revision}}
        return None if self.inventory is None else (obj, self.inventory)

    async def is_dropping(self, *_):
        return self.drops


@pytest.mark.parametrize(
    ("policy", "owner", "case", "refusal"),
    [
        ("if-unowned", None, {}, None),
        ("always", OTHER, {}, None),
        ("never", OWNER, {}, None),
        ("never", None, {}, "exists already"),
        ("never", OTHER, {"peers": Peers(None)}, "exists already"),
        ("if-unowned", OTHER, {}, "belongs to Component team/other;"),
        ("if-unowned", OTHER._replace(id=OWNER.id), {}, "belongs to another Component"),
        ("if-unowned", OTHER, {"peers": Peers(None)}, None),
        ("if-unowned", OTHER, {"peers": Peers(OBSOLETE)}, None),
        ("if-unowned", OTHER, {"peers": Peers(Inventory())}, None),
        ("if-unowned", OTHER, {"peers": Peers(Inventory(), revision=0)}, "belongs to"),
        ("if-unowned", OTHER, {"peers": Peers(drops=True)}, None),
        ("if-unowned", ABROAD, {}, "belongs to Component team/other of another cluster"),
        ("if-unowned", ABROAD, {"labels": {LEFT_BEHIND: "true"}}, None),
        ("never", RESTORED, {}, None),
        ("if-unowned", RESTORED, {"spec": REMOTE}, "belongs to Component home/app of another"),
    ],
)
async def test_what_may_be_adopted(policy, owner, case, refusal):
    (manifest,), live = manifests(config_map("a", adoption_policy=policy)), config_map("a")
    if owner:
        labels = {OWNER_ID: owner.label} | case.get("labels", {})
        live["metadata"] |= {"labels": labels, "annotations": {OWNER_ID: owner.id}}
    adopter, peers = component(**case.get("spec", {})), case.get("peers", Peers())
    with pytest.raises(ComponentError, match=refusal) if refusal else contextlib.nullcontext():
        assert await may_write(manifest, live, Adopter(adopter, OWNER, peers, Inventory())) is True
