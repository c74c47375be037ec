"""The scheduled reconcile of a Ready Component, where the watches show that nothing has changed.

A whole reconcile would read what is cached already, and then renew two timestamps. This only
renews them. Its guard proves that the Component is as the last reconcile left it.
"""

from typing import NamedTuple

from holdfast_common import KubeError
from holdfast_common.kube.client import Client
from holdfast_component_reconciler.api.result import ResultType
from holdfast_component_reconciler.controllers.schedule import Outcome
from holdfast_component_reconciler.controllers.triggers import Triggers
from holdfast_component_reconciler.status.writer import renew_timestamps
from holdfast_component_reconciler.watch.dependents import Tracker


class IdleState(NamedTuple):
    """The state of a Component whose next reconcile only an event could give work."""

    resource_version: str
    interval: float


def idle_state_after(outcome: Outcome) -> IdleState | None:
    result, inputs, stored = outcome.result, outcome.inputs, outcome.status.stored_revision
    plain = result.type is ResultType.READY and not (result.findings.notes or result.reason)
    watched = not (outcome.polls_inputs or outcome.polls_dependents or result.findings.poll)
    as_asked = (
        inputs and inputs.deployed and not (inputs.pinned or inputs.outage or inputs.has_lookups)
    )
    if plain and watched and as_asked and stored and not stored.refusal:
        return IdleState(outcome.resource_version, outcome.timing.requeue)
    return None


async def beat(
    client: Client, triggers: Triggers, tracker: Tracker, idle: IdleState
) -> IdleState | None:
    """Renew an idle Component's timestamps, or return None if it needs a whole reconcile."""
    if not (triggers.sees_inputs_of(tracker.key) and tracker.all_settled()):
        return None
    try:
        resource = triggers.components.resource
        version = await renew_timestamps(client, resource, tracker.key, idle.resource_version)
    except KubeError:  # that reconcile reports it, if it lasts
        return None
    return idle._replace(resource_version=version)
