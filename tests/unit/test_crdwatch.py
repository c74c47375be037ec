"""crdwatch's state machine on a virtual clock, and its other pure parts."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import WatchedResource
from holdfast_common.kube.discovery import Location, State
from holdfast_common.kube.objects import Resource
from holdfast_common.kube.openapi import declares
from holdfast_common.runtime.resolver import Resolution
from holdfast_crdwatch import workloads
from holdfast_crdwatch.apiwatch import read_api_watch
from holdfast_crdwatch.config import CRDWatchConfiguration
from holdfast_crdwatch.service import timing_of
from holdfast_crdwatch.settling import Outcome, Settling
from holdfast_crdwatch.status import next_status

TIMING = timing_of(CRDWatchConfiguration())
OUTCOMES = {"=": Outcome.EQUAL, "c": Outcome.CHANGED, "!": Outcome.ERROR}
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def play(events, outcomes="", then="=", until=1000):
    """The time of each check, and the times of those at which errors were exhausted."""
    state, events, outcomes = Settling(), sorted(events), iter(outcomes)
    checks, exhausted = [], []
    while events or (state.due is not None and state.due <= until):
        if events and (state.due is None or events[0] < state.due):
            state = state.after_event(events.pop(0), TIMING)
            continue
        checks.append(now := state.due)
        state = state.checking().after_check(OUTCOMES[next(outcomes, then)], now, TIMING)
        if state.exhausted(TIMING):
            exhausted.append(now)
    return checks, exhausted


@pytest.mark.parametrize(
    ("events", "outcomes", "checks", "exhausted"),
    [
        ([], "", [], []),
        ([0], "", [2, 7, 12], []),
        ([0, 1, 2.5], "", [4.5, 9.5, 14.5], []),
        ([0], "==c", [2, 7, 12, 17, 22, 27], []),
        ([0], "==!", [2, 7, 12, 17, 22, 27], []),
        ([0], "!!!!!c", [2, 7, 12, 17, 22, 27, 32, 37, 42], []),
        ([0], "!!!!!!", [2, 7, 12, 17, 22, 27, 32, 37, 42], [27]),
        ([0, 8], "", [2, 7, 10, 15, 20], []),
        ([0, 23], "!!!!!!", [2, 7, 12, 17, 22, 25, 30, 35, 40], []),
    ],
)
def test_the_schedule(events, outcomes, checks, exhausted):
    assert play(events, outcomes) == (checks, exhausted)


def test_an_endless_stream_postpones_neither_the_check_nor_giving_up():
    checks, exhausted = play(range(500), then="!")
    assert checks[:3] == [10, 20, 30] and exhausted[0] == 120


def test_a_check_that_an_event_overtook_counts_for_no_streak():
    state = (
        Settling(equal=2).checking().after_event(5, TIMING).after_check(Outcome.EQUAL, 4, TIMING)
    )
    assert (state.due, state.equal) == (7, 0)


@given(st.lists(st.integers(0, 100), min_size=1, max_size=60), st.text("=c!", max_size=40))
def test_every_event_is_checked_soon_and_quiet_follows_three_equal_results(events, outcomes):
    checks, exhausted = play(events, outcomes)
    results = outcomes.ljust(len(checks), "=")[: len(checks)]
    assert all(any(at < check <= at + 10 for check in checks) for at in events)
    assert results.endswith("===") and checks[-3] > max(events)
    for at in exhausted:
        assert results[: checks.index(at) + 1].endswith("!" * 6)


WATCHED = {"r": WatchedResource(resources="rs", api_versions=["a.b/v1", "a.b/v2"], optional=True)}


def resolution(answer):
    if answer in ("v1", "v2"):
        return Resolution(
            WATCHED,
            {"r": Location(State.SERVED, Resource(f"a.b/{answer}", "rs", "R"))},
            {"f": True},
        )
    state = State.FAILED if answer == "failed" else State.ABSENT
    return Resolution(
        WATCHED, {"r": Location(state, None, answer)}, {"f": None if answer == "failed" else False}
    )


@given(st.lists(st.tuples(st.sampled_from(["v1", "v2", "absent", "failed"]), st.booleans())))
def test_the_revision_counts_reloads_and_a_failure_drops_nothing(steps):
    status = next_status({}, 1, resolution("v1"), exhausted=False, now=NOW)
    known, ready, reloads = "v1", True, 0
    for answer, exhausted in steps:
        before, status = (
            status,
            next_status(status, 1, resolution(answer), exhausted=exhausted, now=NOW),
        )
        if answer == "failed":
            reloads += ready and exhausted
            ready = ready and not exhausted
            assert status["digest"] == before["digest"]
        else:
            reloads += answer != known
            known, ready = answer, True
        assert (status["revision"], status["conditions"][0]["status"]) == (reloads, str(ready))
        assert next_status(status, 1, resolution(answer), exhausted=exhausted, now=NOW) is status


def test_an_edit_during_an_outage_asks_for_no_reload():
    status = next_status({}, 1, resolution("v1"), exhausted=False, now=NOW)
    for answer in ("failed", "v1"):
        found = resolution(answer)
        renamed = Resolution({"s": WATCHED["r"]}, {"s": found.locations["r"]}, found.features)
        status = next_status(status, 2, renamed, exhausted=False, now=NOW)
    assert (status["revision"], status["resolved"]) == (0, {"s": "a.b/v1"})


def test_groups_come_from_all_candidates_but_the_core_group():
    watched = {
        "a": {"resources": "as", "apiVersions": ["new.io/v1", "old.io/v1"], "optional": True},
        "b": {"resources": "pods", "apiVersion": "v1"},
    }
    assert read_api_watch({"spec": {"watchedResources": watched}}).groups == {"new.io", "old.io"}


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("kids.kids.name", True),
        ("byName.any.name", True),
        ("kids.age", False),
        ("free.x", False),
        ("loop.x", False),
    ],
)
def test_fields_are_found_through_references_lists_and_maps(path, found):
    node = {"$ref": "#/components/schemas/Node"}
    properties = {
        "name": {"type": "string"},
        "kids": {"type": "array", "items": {"allOf": [node]}},
        "byName": {"additionalProperties": node},
        "free": {"x-kubernetes-preserve-unknown-fields": True},
        "loop": {"$ref": "#/components/schemas/Loop"},
    }
    schemas = {"Node": {"properties": properties}, "Loop": properties["loop"]}
    assert declares(node, path.split("."), schemas) is found


@pytest.mark.parametrize(("ago", "left"), [(10, 50), (60, 0), (-5, 65), (-10_000, 0), (None, 0)])
def test_the_cooldown_survives_odd_timestamps(ago, left):
    moment = "nonsense" if ago is None else (NOW - timedelta(seconds=ago)).isoformat()
    assert workloads.cooldown_left(workloads.Subscription("w", "", moment), 60, NOW) == left
