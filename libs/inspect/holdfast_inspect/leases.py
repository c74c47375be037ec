"""Who holds each service's Lease."""

import asyncio
import contextlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import LEASES, Json, Key, key_of
from holdfast_common.runtime.lease import overdue
from holdfast_common.runtime.manager import lease_name
from holdfast_component_reconciler.facade import OPERATOR, held_by
from holdfast_inspect.installation import is_of_the_chart
from holdfast_inspect.previews import reconciler_config
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session


@dataclass(frozen=True)
class Lease:
    """A service's Lease, and whether its holder still renews it."""

    key: Key
    holder: str
    expired: bool
    #: The chart has made it, so a Pod should hold it.
    charted: bool

    @property
    def held(self) -> bool:
        return bool(self.holder) and not self.expired


async def find_leases(session: Session, service: str) -> list[Lease]:
    """Find the service's Leases in any namespace, those of limited instances included."""
    config = session.configs[service]
    configured, usual = lease_name(service, config), f"holdfast-{service}"
    try:
        found = [lease async for lease in session.client.items(LEASES)]
    except Forbidden:
        if not config.leader_election.resource_namespace:
            raise
        key = Key(config.leader_election.resource_namespace, configured)
        found = list(filter(None, [await session.client.find(LEASES, key)]))

    def concerns_us(name: str) -> bool:
        if name in (configured, usual):
            return True
        if not name.startswith(f"{usual}-"):
            return False
        namespace = re.sub(r"(^|-)shard-[0-9a-f]{8}$", "", name.removeprefix(f"{usual}-"))
        return not namespace or session.scope(service) in (None, namespace)

    ours = [lease for lease in found if concerns_us(key_of(lease).name)]
    return list(await asyncio.gather(*(_judge(session, service, lease) for lease in ours)))


async def upstream_holds(session: Session) -> str:
    """Say why component-reconciler stands back for upstream's operator, or return ""."""
    settings = reconciler_config(session).upstream_lease
    named = Selection(settings.namespace or None, fields=f"metadata.name={OPERATOR}")
    with contextlib.suppress(Forbidden):
        for obj in (
            [item async for item in session.client.items(LEASES, named)] if settings.wait else ()
        ):
            if (lease := await _judge(session, RECONCILER, obj)).held:
                return f"{held_by(lease.holder, lease.key)}, so {RECONCILER} writes nothing"
    return ""


async def _judge(session: Session, service: str, lease: Json) -> Lease:
    key, spec = key_of(lease), lease.get("spec") or {}
    holder = spec.get("holderIdentity") or ""
    expired = overdue(spec, datetime.now(UTC)) > 0
    charted = is_of_the_chart(lease)
    if expired if holder else charted:
        # Our clock may differ from the holder's, or a new Pod may be about to take over.
        await asyncio.sleep(min(session.configs[service].leader_election.retry_period * 1.5, 10))
        again = await session.client.find(LEASES, key)
        expired = again is None or again.get("spec") == spec
        holder = holder or ((again or {}).get("spec") or {}).get("holderIdentity") or ""
    return Lease(key, holder, expired, charted)
