"""Asking the sources that no watch reports on whether they have changed."""

import asyncio
import math

from holdfast_common import Iteration, Key, Requeue
from holdfast_common.kube import stall
from holdfast_common.runtime.results import Result
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.remotes import GitSpec, PolledReference
from holdfast_component_reconciler.api.spec import HttpRepository
from holdfast_component_reconciler.controllers.pushes import IsPushed, Pushes
from holdfast_component_reconciler.controllers.triggers import Cached, Triggers
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.sources.kinds import remote_source
from holdfast_component_reconciler.sources.protocol import Read, Source
from holdfast_component_reconciler.sources.sources import Sources


def poll_sources(
    iteration: Iteration,
    triggers: Triggers,
    sources: Sources,
    read: Read,
    pushes: Pushes,
    interval: float,
) -> None:
    """Start the controller that polls sources, and wakes a Component when its source has news.

    `interval` is for an httpRepository. The other sources have their own.
    """
    #: For each Component that is being polled, whether the last answer was a failure.
    failing: dict[Key, bool] = {}
    pushed_at: dict[Key, float] = {}

    async def poll(key: Key) -> Result:
        entry = triggers.components.cache.get(key)
        not_before = pushed_at.pop(key, -math.inf)
        if not entry or not (source := _polled_source(entry)):
            failing.pop(key, None)
            return None
        if isinstance(source, PolledReference):
            access = sources.access(source, read, not_before)
            offered = await _offer_of(remote_source(source, access))
            # All who share an answer look again when it is due, so none lags by another interval.
            delay = max(min(access.due - asyncio.get_running_loop().time(), source.interval), 0.01)
        elif key in failing:
            offered, delay = await _offer_of(sources.open(source, read)), interval
        else:  # the Component's first reconcile has just asked
            failing[key] = entry.fields.artifact is None
            return Requeue(interval)
        was_failing, failing[key] = failing.get(key), offered is None
        fields = (triggers.components.cache.get(key) or entry).fields
        if offered:
            recovered = was_failing and fields.state == "Error"
            is_news = recovered or (
                was_failing is not None and not offered.same_as(fields.artifact)
            )
        else:
            is_news = isinstance(source, PolledReference) and was_failing is False
        if is_news:
            triggers.wake(key)
        has_all = offered and offered.same_as(fields.artifact) and _is_one_commit(source)
        return None if has_all else Requeue(delay)

    controller = iteration.controller(
        "http-source",
        poll,
        triggers.components,
        follow_primary=False,
        server_of=triggers.servers_of,
    )

    def start(old: Cached | None, new: Cached | None) -> None:
        if new and (source := _polled_source(new)):
            changed = isinstance(source, PolledReference) and repr(source) != repr(
                old and old.fields.source
            )
            if changed or new.key not in failing:
                controller.enqueue(new.key)
        elif old:
            failing.pop(old.key, None)

    def poll_now(is_pushed: IsPushed, now: float) -> None:
        for entry in triggers.components.cache:
            if is_pushed(entry.key, _polled_source(entry)):
                pushed_at[entry.key] = now
                controller.enqueue(entry.key)

    triggers.components.on_change.append(start)
    pushes.on_push.append(poll_now)


def poll_values_sources(
    iteration: Iteration, triggers: Triggers, sources: Sources, read: Read, pushes: Pushes
) -> None:
    """Start the controller that does the same for the repositories in spec.valuesFiles."""
    failing, pushed_at = set[Key](), dict[Key, float]()

    async def poll(key: Key) -> Result:
        entry = triggers.components.cache.get(key)
        was_failing, not_before = key in failing, pushed_at.pop(key, -math.inf)
        failing.discard(key)
        if not entry or not entry.fields.in_shard or not (wanted := entry.fields.values_sources):
            return None
        offers = [await _offer_of(sources.open(source, read, not_before)) for source in wanted]
        taken = (triggers.components.cache.get(key) or entry).fields.artifact
        revisions = tuple(offer.revision for offer in offers if offer)
        if len(revisions) < len(wanted):
            failing.add(key)
        outdated = taken and key not in failing and revisions != taken.values_revisions
        if outdated or was_failing != (key in failing):
            triggers.wake(key)
        return Requeue(min(source.interval for source in wanted))

    controller = iteration.controller(
        "values-source", poll, triggers.components, follow_primary=False
    )

    def start(old: Cached | None, new: Cached | None) -> None:
        def polled(entry: Cached | None) -> str:
            """The text has the intervals too, which equality leaves out."""
            return repr(entry.fields.values_sources if entry and entry.fields.in_shard else ())

        if new and new.fields.values_sources and polled(new) != polled(old):
            controller.enqueue(new.key)

    def poll_now(is_pushed: IsPushed, now: float) -> None:
        for entry in triggers.components.cache:
            if any(is_pushed(entry.key, source) for source in entry.fields.values_sources):
                pushed_at[entry.key] = now
                controller.enqueue(entry.key)

    triggers.components.on_change.append(start)
    pushes.on_push.append(poll_now)


def _polled_source(entry: Cached) -> HttpRepository | PolledReference | None:
    source = entry.fields.source
    return (
        source
        if entry.fields.in_shard and isinstance(source, HttpRepository | PolledReference)
        else None
    )


def _is_one_commit(source: HttpRepository | PolledReference) -> bool:
    """Tell whether the source can never offer anything else, as that of a set's member."""
    spec = source.spec if isinstance(source, PolledReference) else None
    return isinstance(spec, GitSpec) and bool(spec.commit)


async def _offer_of(source: Source) -> Artifact | None:
    try:
        async with stall.interruptible():
            return (await source.resolve()).artifact
    except (ComponentError, Retriable):
        return None
