"""What `holdfast doctor` says of a service that does not run."""

import contextlib
import dataclasses

from holdfast_common import ConfigError, KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.objects import Resource, key_of
from holdfast_inspect import deployed, finalizers
from holdfast_inspect.finalizers import Removal
from holdfast_inspect.findings import FAULT, NOTE, Finding, look_at_pods
from holdfast_inspect.installation import is_of_the_chart
from holdfast_inspect.leases import upstream_holds
from holdfast_inspect.services import BIN, PROTECTION, RECONCILER, RULES
from holdfast_inspect.session import Session
from holdfast_inspect.snapshot import take_snapshots

_DEPLOYMENTS = Resource("apps/v1", "deployments", "Deployment")
_SOLARS = "solar.opendefense.cloud/"


async def about_deployments(session: Session, service: str) -> list[Finding]:
    """Report the chart's Deployments of the service that have no ready Pod."""
    selection = Selection(labels=f"app.kubernetes.io/component={service}")
    with contextlib.suppress(KubeError):
        return [
            Finding(FAULT, "pods", f"Deployment {key}", f"has no ready Pod; {look_at_pods(key)}")
            async for obj in session.client.items(_DEPLOYMENTS, selection)
            if is_of_the_chart(obj) and not (obj.get("status") or {}).get("readyReplicas")
            for key in [key_of(obj)]
        ]
    return []


async def about_left_finalizers(session: Session, service: str) -> list[Finding]:
    """Report the finalizers of a service that is gone, which would block a deletion for ever."""
    try:
        left = await _left_by(dataclasses.replace(session, warn=lambda _: None), service)
    except (ConfigError, KubeError) as error:
        return [Finding(NOTE, "left-finalizer", "its finalizers", f"not checked: {error}")]
    found = []
    for finalizer in sorted({removal.finalizer for removal in left}):
        first, *others = (removal for removal in left if removal.finalizer == finalizer)
        where = f"{first.resource.kind} {first.entry.key}"
        where += f" and {len(others)} more" if others else ""
        message = f"is left on {where}; install {service}, or run holdfast release {service}"
        # SolAr's own controller uses the same names, and nothing tells whether it runs.
        shared = finalizer.startswith(_SOLARS)
        message += ", unless SolAr's own controller runs" if shared else ""
        found.append(Finding(NOTE if shared else FAULT, "left-finalizer", finalizer, message))
    return found


async def _left_by(session: Session, service: str) -> list[Removal]:
    if service == BIN:
        return (await finalizers.from_bin(session))[0]
    if service == RECONCILER:
        # Upstream's operator has the same finalizer.
        return [] if await upstream_holds(session) else (await deployed.removals(session))[0]
    snapshots = await take_snapshots(session, service) if service in RULES else []
    left = [removal for snapshot in snapshots for removal in finalizers.from_snapshot(snapshot)]
    if service == PROTECTION:
        left += (await finalizers.from_rule_objects(session, snapshots))[0]
    return left
