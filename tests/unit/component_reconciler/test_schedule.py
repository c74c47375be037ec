"""When the next reconcile is due, and whether it reads the inputs again."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import SourceStatus, Status
from holdfast_component_reconciler.controllers.schedule import Outcome, Schedule
from holdfast_component_reconciler.reconcile.inputs import CachedInputs

START = datetime(2030, 1, 1, tzinfo=UTC)
TIMING = Timing(requeue=600, retry=100, timeout=60)
POLL_INTERVAL = 10
READY, UNFINISHED, FAILED = (
    Result(ResultType[each], "") for each in ("READY", "UNFINISHED", "FAILED")
)
IDLE = Status()
COUNTING = Status(processing_since=START.isoformat(), source_ref=SourceStatus(Artifact()))
TIMED_OUT = COUNTING.in_state("Error", "Timeout", "", START)


def after(schedule, result, now=0, status=IDLE, *, inputs=None, **more):
    """Without `inputs`, it was a full pass."""
    report = Outcome(result, status, TIMING, inputs or CachedInputs(deployed=True), **more)
    return schedule.after(report, now, START + timedelta(seconds=now), POLL_INTERVAL)


def checked(schedule, result, now, status=IDLE):
    """After a resync."""
    assert schedule.valid_inputs(now)
    return after(schedule, result, now, status, inputs=schedule.valid_inputs(now))


def delays(result, count, **more):
    schedule = Schedule()
    return [(schedule := after(schedule, result, **more)).due for _ in range(count)]


def unfinished(**findings):
    return Result(ResultType.UNFINISHED, "", findings=Findings(**findings))


@pytest.mark.parametrize(
    ("ending", "interval"),
    [("READY", 600), ("UNFINISHED", 600), ("RETRIABLE", 100), ("SUSPENDED", math.inf)],
)
def test_each_ending_has_its_interval_and_is_never_early(ending, interval):
    schedule = after(Schedule(), Result(ResultType[ending], ""), 5)
    assert 5 + interval <= schedule.due == schedule.inputs_due <= 5 + interval * 1.1


def test_inputs_are_valid_from_their_reading_until_they_are_due():
    schedule = after(Schedule(), READY)
    assert Schedule().valid_inputs(0) is None and schedule.valid_inputs(599) is schedule.inputs
    assert schedule.valid_inputs(schedule.inputs_due) is None


@pytest.mark.parametrize(("within", "longest"), [(math.inf, 1000), (5, 5)])
def test_failures_back_off_from_five_milliseconds(within, longest):
    found = delays(Result(ResultType.FAILED, "", retry_within=within), 25)
    assert found == pytest.approx([min(0.005 * 2**at, longest) for at in range(25)])


def test_a_failure_before_the_inputs_were_read_is_a_retry():
    schedule = Schedule(failures=3).after(
        Outcome(FAILED, IDLE, TIMING, None), 0, START, POLL_INTERVAL
    )
    assert schedule.due == pytest.approx(0.04) and schedule.valid_inputs(0) is None


@pytest.mark.parametrize("ending", ["READY", "UNFINISHED", "RETRIABLE"])
def test_any_other_ending_resets_the_backoff(ending):
    recovered = after(Schedule(failures=5000), Result(ResultType[ending], ""))
    assert after(recovered, FAILED).due == pytest.approx(0.005)


@given(st.sampled_from([READY, UNFINISHED, FAILED]), st.lists(st.integers(30, 500)))
def test_resyncs_neither_put_off_the_inputs_nor_count_as_retries(result, times):
    schedule = first = after(Schedule(failures=20), result)
    for now in sorted(times):
        schedule = checked(schedule, result, now)
    assert (schedule.inputs_due, schedule.due, schedule.failures) == (
        first.inputs_due,
        first.due,
        first.failures,
    )


def test_a_resync_that_fails_is_followed_by_a_full_pass_at_once():
    schedule = checked(after(Schedule(), READY), FAILED, 50)
    assert schedule.due == schedule.inputs_due == pytest.approx(50.005)


@pytest.mark.parametrize(
    ("pinned", "result", "status", "at_once"),
    [
        (True, READY, IDLE, True),
        (True, UNFINISHED, TIMED_OUT, True),
        (True, UNFINISHED, COUNTING, False),
        (False, READY, IDLE, False),
    ],
)
def test_the_source_is_asked_as_soon_as_the_pin_ends(pinned, result, status, at_once):
    schedule = after(Schedule(), UNFINISHED, 0, COUNTING, inputs=CachedInputs(True, pinned))
    schedule = checked(schedule, result, 30, status)
    assert (schedule.due == 30, schedule.valid_inputs(30) is None) == (at_once, at_once)


@pytest.mark.parametrize(
    ("result", "now", "due"),
    [
        (UNFINISHED, 0, 60),
        (UNFINISHED, 45, 60),
        (UNFINISHED, 70, 70),
        (FAILED, 45, 60),
        (Result(ResultType.RETRIABLE, ""), 45, 60),
    ],
)
def test_a_resync_is_due_at_the_deadline(result, now, due):
    schedule = after(Schedule(failures=20), result, now, COUNTING)
    assert schedule.due == due and schedule.valid_inputs(due)


def test_a_timeout_that_was_reported_is_not_due_again():
    assert after(Schedule(), UNFINISHED, 70, TIMED_OUT).due >= 670


@pytest.mark.parametrize(
    ("result", "polled", "due", "full_pass"),
    [
        (READY, {"polls_inputs": True}, POLL_INTERVAL, True),
        (READY, {"polls_dependents": True}, POLL_INTERVAL, False),
        (unfinished(due=7), {}, 7, False),
        (unfinished(due=70), {"polls_dependents": True}, POLL_INTERVAL, False),
    ],
)
def test_what_no_watch_reports_is_looked_at(result, polled, due, full_pass):
    schedule = after(Schedule(), result, **polled)
    assert schedule.due == due and (schedule.valid_inputs(due) is None) is full_pass


@pytest.mark.parametrize(
    ("result", "polled"),
    [(unfinished(poll=True), {}), (unfinished(waiting=("a",)), {"polls_dependents": True})],
)
def test_polling_slows_down_until_something_advances(result, polled):
    found = delays(result, 60, **polled)
    assert found == sorted(found) and 0 < found[0] <= 0.1 and found[-1] == 10
    assert after(Schedule(polls=60), result, advanced=True, **polled).due <= 0.1


def test_what_is_watched_is_not_polled_and_a_block_is_polled_slowly():
    assert min(delays(unfinished(waiting=("a",)), 3)) >= 600
    blocked = Result(ResultType.BLOCKED, "", findings=Findings(poll=True, blocked=True))
    assert all(1 <= each <= 11 for each in delays(blocked, 60))
