"""Which secret values of earlier revisions a new one has to go on masking."""

from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.digests import ONCE
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import IGNORE_FIELDS
from holdfast_component_reconciler.api.revision import Content

#: Characters of the values from before the previous revision. The oldest go first.
_MOST_KEPT = 1 << 20


def retired(new: Content, previous: Content, inventory: Inventory) -> tuple[str, ...]:
    """List the values to go on masking, newest first. `inventory` is that of `previous`.

    Older values are kept only while a live object may still have them, since they are stored.
    """
    current = new.secret_values()
    kept = dict.fromkeys(sorted(previous.secret_values() - current))
    room = 0 if _has_reached_every_field(previous, inventory) else _MOST_KEPT
    for value in previous.retired:
        if value not in current and len(value) <= room:
            room -= len(value)
            kept[value] = None
    return tuple(kept)


def _has_reached_every_field(content: Content, inventory: Inventory) -> bool:
    return all(item.done and item.digest != ONCE for item in inventory) and not any(
        IGNORE_FIELDS in annotations_of(rendered.body) for rendered in content.objects
    )
