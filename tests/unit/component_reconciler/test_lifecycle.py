from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.spec import read_component, timing_of
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.status import lifecycle

START = datetime(2030, 1, 1, tzinfo=UTC)
ENDINGS = ResultType.READY, ResultType.UNFINISHED, ResultType.RETRIABLE, ResultType.FAILED


def timing(**spec):
    metadata = {"name": "a", "namespace": "b", "uid": "c", "generation": 1}
    spec = {"sourceRef": {"blueprint": {"name": "a"}}, **spec}
    return timing_of(read_component({"metadata": metadata, "spec": spec}).spec)


TIMING = timing(timeout="60s")


class Model:
    """Reconciles as the service does, on a virtual clock, and with no memory but the status."""

    def __init__(self, sticky):
        self.sticky, self.status, self.now = sticky, Status(), START
        self.generation, self.source, self.secret = 1, 1, 1

    def digest(self, artifact):
        return digest_of([self.generation, self.secret, artifact])

    def run(self, ending, seconds=0):
        self.now += timedelta(seconds=seconds)
        status = lifecycle.observe(self.status, self.generation)
        artifact = lifecycle.pin(status, sticky=self.sticky)
        if not artifact or not lifecycle.is_current(status, self.digest(artifact), artifact):
            artifact = Artifact("url", f"d{self.source}", str(self.source))
        status = lifecycle.take_up(status, self.digest(artifact), artifact, self.now)
        status = lifecycle.attempt(status, artifact)
        self.status = lifecycle.conclude(status, Result(ending, "why"), TIMING, self.now)
        return self.state

    @property
    def state(self):
        return f"{self.status.state}/{self.status.ready.reason}"

    @property
    def working_on(self):
        return int(self.status.last_attempted_revision)


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ({}, (600, 600, 600, 3600)),
        ({"requeueInterval": "1m"}, (60, 60, 60, 3600)),
        ({"requeueInterval": "1m", "timeout": "0s", "retryInterval": "5s"}, (60, 5, 60, 3600)),
        (
            {"requeueInterval": "0s", "timeout": "1h30m", "reapplyInterval": "2m"},
            (600, 600, 5400, 120),
        ),
    ],
)
def test_intervals_and_their_defaults(spec, seconds):
    found = timing(**spec)
    assert (found.requeue, found.retry, found.timeout, found.reapply) == seconds


@pytest.mark.parametrize(
    ("ending", "before", "after"),
    [
        (ResultType.READY, "Ready/Ready", "Ready/Ready"),
        (ResultType.SUSPENDED, "Pending/Suspended", "Pending/Suspended"),
        (ResultType.UNFINISHED, "Processing/Processing", "Error/Timeout"),
        (ResultType.RETRIABLE, "Pending/Retrying", "Pending/Timeout"),
        (ResultType.FAILED, "Error/Error", "Error/Timeout"),
    ],
)
def test_each_ending_before_and_at_the_deadline(ending, before, after):
    for seconds, wanted in ((59, before), (60, after)):
        model = Model(sticky=False)
        model.run(ResultType.UNFINISHED)
        assert model.run(ending, seconds) == wanted
        (ready,) = model.status.conditions
        verdict = {"Ready": "True", "Error": "False"}.get(model.status.state, "Unknown")
        assert (ready.status, ready.message) == (verdict, "why")


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        (ResultType.UNFINISHED, "Deleting/DeletionProcessing"),
        (ResultType.BLOCKED, "Deleting/DeletionBlocked"),
        (ResultType.RETRIABLE, "DeletionPending/DeletionRetrying"),
        (ResultType.FAILED, "Error/Error"),
    ],
)
def test_a_deletion_never_times_out(ending, wanted):
    model = Model(sticky=True)
    model.run(ResultType.UNFINISHED)
    status, later = lifecycle.begin_deletion(model.status, START), START + timedelta(days=1)
    model.status = lifecycle.conclude(status, Result(ending, ""), TIMING, later, deleting=True)
    assert model.state == wanted and lifecycle.seconds_left(model.status, TIMING, later) is None


def test_the_next_reconcile_is_due_at_the_deadline_and_only_once():
    model = Model(sticky=False)
    model.run(ResultType.UNFINISHED)
    model.run(ResultType.FAILED, 45)
    assert lifecycle.seconds_left(model.status, TIMING, model.now) == 15
    model.run(ResultType.UNFINISHED, 15)
    assert lifecycle.seconds_left(model.status, TIMING, model.now) is None


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["source", "source", "generation", "secret", None]),
        st.sampled_from(ENDINGS),
        st.sampled_from([0, 1, 29, 59, 60, 500]),
    ),
    max_size=25,
)


@given(st.booleans(), STEPS)
def test_any_history_keeps_the_rules_of_the_pin_and_the_countdown(sticky, steps):
    model = Model(sticky)
    model.run(ResultType.UNFINISHED)
    since = START
    for change, ending, seconds in steps:
        was, revision = model.working_on, model.status.revision
        edited = change in ("generation", "secret")
        pinned = sticky and since and not edited and not model.state.endswith("Timeout")
        if change:
            setattr(model, change, getattr(model, change) + 1)
        model.run(ending, seconds)
        assert model.working_on == (was if pinned else model.source)
        restarted = edited or model.working_on != was
        assert model.status.revision == revision + restarted
        if restarted or ending is ResultType.READY:
            since = None
        if ending is ResultType.UNFINISHED:
            since = since or model.now
        late = since is not None and (model.now - since).total_seconds() >= 60
        assert model.state.endswith("Timeout") == late
