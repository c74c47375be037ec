"""The pass over a Component that is to be deployed."""

import contextlib
import functools
from datetime import UTC, datetime
from typing import Any

from holdfast_common.kube.errors import AlreadyExists, Forbidden
from holdfast_common.kube.informer import Informer
from holdfast_component_reconciler.api.errors import Retriable
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.spec import Component, SourceObject
from holdfast_component_reconciler.apply import brakes
from holdfast_component_reconciler.apply.applier import Site
from holdfast_component_reconciler.apply.manifests import prepare
from holdfast_component_reconciler.apply.pruner import Removal
from holdfast_component_reconciler.apply.rollout import Rollout
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.pass_state import PassState
from holdfast_component_reconciler.render.functions import Clusters, Questions
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.lifecycle import Ending, Outcome
from holdfast_component_reconciler.sources import blueprint
from holdfast_component_reconciler.sources.sources import ResolvedArtifact, Unfetchable
from holdfast_component_reconciler.stages import dependencies
from holdfast_component_reconciler.stages.resolve import Inputs, gather_inputs, require_wanted


async def deploy(state: PassState, component: Component, inventory: Inventory) -> Outcome:
    shared = state.shared
    component.refuse_unknown_fields()
    if shared.config.no_cross_namespace_refs:
        dependencies.refuse_cross_namespace(component)
    limit = brakes.prune_limit(component, shared.config.prune_limit)
    _note_unwatched_inputs(state, component)
    inputs = await gather_inputs(
        component, state.status, shared.sources, shared.read, state.redactor
    )
    await _take_up(state, component, inputs, inventory)
    artifact = inputs.offer.artifact
    await dependencies.require_ready(
        component, artifact, shared.read, shared.triggers.dependencies_of, pinned=inputs.pinned
    )
    site = await state.site(component, inputs.references.kubeconfig)
    if not await _roll_out(state, site, inputs, inventory):
        return state.unfinished("waiting for")
    if why := brakes.held_prune(component, inventory, limit, state.status["revision"]):
        raise Retriable(why, "PruneHeld")
    if not await Removal(site, inventory).remove(inventory.obsolete):
        return state.unfinished("pruning")
    return Outcome(Ending.READY, state.with_notes(f"{artifact.revision} is applied and ready"))


async def _take_up(
    state: PassState, component: Component, inputs: Inputs, inventory: Inventory
) -> None:
    state.pinned, before = inputs.pinned, state.status
    state.status = inputs.taken_up(before)
    state.stop_at_deadline()
    require_wanted(component, inputs.offer)
    await state.writer.set_finalizer(present=True)
    state.status = lifecycle.attempt(state.status, inputs.offer.artifact)
    if state.status["revision"] != before.get("revision"):
        inventory.supersede()
    if state.status["processingDigest"] != state.writer.stored.get("processingDigest"):
        state.advanced = True
        # With nothing to fetch or wait for, FirstSeen is a write that keeps others waiting.
        simple = inputs.offer.files is not None and not component.dependencies
        if state.hurried and simple and not component.spec.sticky and "state" not in before:
            return
        await state.checkpoint()
    await _preserve(state, inputs.offer)


async def _preserve(state: PassState, offer: ResolvedArtifact) -> None:
    """The status has to name it already or at once: the clean-up takes what stays unused."""
    version, versions = blueprint.version_of(offer.artifact), state.shared.triggers.versions
    if not version or offer.files is None or state.preserved or versions.cache.get(version.key):
        return
    state.preserved = True
    body = blueprint.version_object(version, offer.artifact.revision, offer.files)
    with contextlib.suppress(AlreadyExists):
        await state.shared.client.create(versions.resource, body)


async def _roll_out(state: PassState, site: Site, inputs: Inputs, inventory: Inventory) -> bool:
    shared, component = state.shared, site.component
    rollout = Rollout(site, inventory, state.timing.reapply)

    async def target() -> Target:
        return site.target

    async def local() -> Target:
        return shared.targets.local(component)

    questions = Questions(
        component, state.status, Clusters(target, local, state.remote), state.redactor
    )
    fetch = functools.partial(shared.sources.fetched, component.source, inputs.offer, shared.read)
    try:
        rendered = await shared.renderer.render(questions, inputs.references, fetch)
    except Unfetchable as error:
        if not inputs.pinned:
            raise
        state.progress.notes.append(f"judged from the inventory, since {error}")
        state.progress.poll = True
        return await rollout.observe()
    manifests = await prepare(
        rendered, component, inputs.digest, state.owner, site.target.mapper, state.redactor
    )
    brakes.refuse_empty(component, len(manifests), inventory)
    await rollout.check_adoption(manifests)
    if inventory.take([each.item for each in manifests]):
        # Stored before the first write, and with it the countdown and so the pin.
        state.advanced = True
        applying = Outcome(Ending.UNFINISHED, f"applying {inputs.offer.artifact.revision}")
        state.status = lifecycle.conclude(state.status, applying, state.timing, datetime.now(UTC))
        await state.checkpoint()
        state.stop_at_deadline()
    await _preserve(state, inputs.offer)  # if FirstSeen was skipped
    return await rollout.apply(manifests)


def _note_unwatched_inputs(state: PassState, component: Component) -> None:
    triggers, source = state.shared.triggers, component.source
    needed: list[Informer[Any] | None] = [triggers.secrets] if component.spec.secret_names else []
    needed += [triggers.flux.get(source.plural)] if isinstance(source, SourceObject) else []
    for informer in needed:
        if informer and isinstance(informer.failure, Forbidden):
            state.progress.unwatched.add(informer.resource.qualified_name)
