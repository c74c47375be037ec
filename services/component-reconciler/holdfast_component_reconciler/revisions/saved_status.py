"""The copy of a status that goes into backups, which leave out the status itself."""

import base64
import zlib

import msgspec

from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    JOB,
    READY,
    RUNS,
    SCHEDULED,
    Inventory,
    Item,
)
from holdfast_component_reconciler.api.status import Status

#: An object's annotations hold 256 KiB in all.
_LONGEST = 200_000
_LARGEST_UNPACKED = 8 << 20
_LASTING_CONDITIONS = "Stored", "InventoryStored", "HelmRelease", "Bookkeeping"


class SavedStatus(msgspec.Struct, frozen=True, tag="v1", tag_field="format", omit_defaults=True):
    """A copy of a status and its inventory, from which a restored Component recovers.

    Later releases must go on reading it, so a new field needs a default.
    """

    #: `Owner.id`, which differs in another cluster.
    owner: str
    status: Status
    #: Empty if it is in the store, or too large.
    inventory: tuple[Item, ...] = ()

    @classmethod
    def of(cls, owner: str, status: Status, inventory: Inventory) -> "SavedStatus":
        """Copy a status without what changes with time or health, so that it is seldom written."""
        conditions = tuple(c for c in status.conditions if c.type in _LASTING_CONDITIONS)
        lasting = status.changed(
            state="",
            conditions=conditions,
            observed_generation=-1,
            applied_generation=0,
            processing_since=None,
            last_applied_at=None,
            last_observed_at=None,
            last_handled_reconcile_at="",
            last_failure=None,
        )
        return cls(
            owner, lasting, () if status.stored_inventory else tuple(map(_steady, inventory))
        )

    def encode(self) -> str:
        text = base64.b64encode(zlib.compress(msgspec.json.encode(self))).decode()
        too_long = len(text) > _LONGEST and self.inventory
        return msgspec.structs.replace(self, inventory=()).encode() if too_long else text

    @classmethod
    def decode(cls, text: str) -> "SavedStatus | None":
        """Parse a saved status, or return None for a damaged one, which counts as lost."""
        try:
            packed = base64.b64decode(text)
            unpacked = zlib.decompressobj().decompress(packed, _LARGEST_UNPACKED)
            return msgspec.json.decode(unpacked, type=cls)
        except (ValueError, zlib.error, msgspec.DecodeError):
            return None


def _steady(item: Item) -> Item:
    item = item.changed(last_applied_at=None)
    if not item.digest or item.purged or item.phase == SCHEDULED or item.id.type in RUNS:
        return item
    return item.changed(phase=READY, status="Current")


def resumed(item: Item) -> Item:
    """Mark a finished Job as completed, so that it does not run again after a restore.

    A backup leaves out finished Jobs, or brings them back without their end.
    """
    is_run = item.id.type == JOB or (item.id.type in RUNS and item.update_policy == "Recreate")
    return (
        item.changed(phase=COMPLETED, status="") if is_run and item.digest and item.done else item
    )
