"""What a Component's deletion or prune waits for and leaves, for `holdfast why`."""

import contextlib
from typing import NamedTuple

from holdfast_common import KubeError
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.plan.removal import Reason, Verdict
from holdfast_component_reconciler.prune.inspector import Inspector
from holdfast_component_reconciler.prune.lineage import Found
from holdfast_component_reconciler.prune.outlook import Outlook


class Blockers(NamedTuple):
    """What a deletion or prune waits for. What the user may not read is left out."""

    #: Others' objects of the kinds that would go.
    instances: list[Found]
    #: Its own objects that are terminating.
    lingering: list[Found]
    #: Why others of them stay.
    reasons: list[str]


async def blockers(inspector: Inspector, outlook: Outlook) -> Blockers:
    found, staying = Blockers([], [], []), dict[Verdict, list[str]]()
    if inspector.deleting:
        found.instances.extend(await inspector.others_among(await inspector.additional_instances()))
    with contextlib.suppress(KubeError):
        for outcome in (planned for planned in await outlook.of(inspector) if not planned.within):
            item, removal = outcome.item, outcome.removal
            resource = await inspector.target.mapper.locate(item.api_version, item.kind)
            if resource and removal.reason is Reason.TERMINATING:
                found.lingering.append(Found(resource, outcome.live))
            elif item.managed_types and removal.reason is Reason.OTHERS_INSIDE:
                instances = await inspector.instances_of(item, outcome.live)
                found.instances.extend(await inspector.others_among(instances))
            elif removal.verdict in (Verdict.RETAIN, Verdict.WAIT):
                staying.setdefault(removal.verdict, []).append(f"{item.id} ({removal.why})")
    for verdict, title in ((Verdict.RETAIN, "retained"), (Verdict.WAIT, "kept for now")):
        found.reasons.extend(
            [f"{title}: {join_truncated(staying[verdict])}"] if verdict in staying else []
        )
    return found
