from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.bookkeeping import StoredRevision
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.result import NOTHING, Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.status import history, lifecycle
from tests.unit.component_reconciler.builders import config_map, deployed

TIMING = Timing(timeout=60)
SEEN = {
    "Current": NOTHING,
    "InProgress": Findings(waiting=("slow",)),
    "Failed": Findings(waiting=("broken",), unhealthy=("broken",)),
}


class Model:
    """Deploys and rolls back as the service does, with no memory but the status."""

    def __init__(self, limit=5, rolls_back=True):
        self.limit, self.rolls_back = limit, rolls_back
        self.status, self.now = Status(), datetime(2030, 1, 1, tzinfo=UTC)
        self.commit, self.content, self.held = 1, 1, None

    def run(self, health, seconds=0, written_at=None):
        self.now += timedelta(seconds=seconds)
        status, artifact = self.status, Artifact("", str(self.commit), str(self.commit))
        failed = status.rejected and status.in_history(status.rejected.revision)
        if self.held or (failed and failed.source_digest == artifact.digest):
            number = self.held or status.last_ready_revision
            status = history.go_back(status, number, held=bool(self.held), requested_at="")
            digest = status.digest_of_revision(number)
        else:
            status = lifecycle.take_up(status, digest_of(self.commit), artifact, self.now)
            status, digest = lifecycle.attempt(status, artifact), digest_of(self.content)
            number = status.revision
            status = history.go_forward(status, digest, "", self.limit, self.now)
        status = status.with_stored_revision(StoredRevision(number, digest), self.now)
        result = Result.unsettled(SEEN[health], "waiting for")
        if health == "Current":
            kind = ResultType.ROLLED_BACK if status.rollback and not self.held else ResultType.READY
            result = Result(kind, "ready", rolled_back=bool(status.rollback))
        stamp = timestamp(written_at or self.now)
        inventory = deployed(config_map("a"), status=health, last_applied_at=stamp)
        rollout = history.RunningRollout(inventory, self.rolls_back)
        self.status = lifecycle.conclude(status, result, TIMING, self.now, rollout=rollout)

    def push(self, *, new_content=True):
        self.commit += 1
        self.content = self.commit if new_content else self.content

    @property
    def results(self):
        return {each.revision: each.result for each in self.status.history}


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["commit", "commit", "other files", "hold", "release", None, None]),
        st.sampled_from(sorted(SEEN)),
        st.sampled_from([0, 1, 60]),
    ),
    max_size=30,
)


@given(st.integers(1, 4), st.booleans(), STEPS)
def test_any_course_of_events_keeps_the_rules_of_history_and_rollback(limit, rolls_back, steps):
    model, were_ready, last_ready, contents = Model(limit, rolls_back), set(), 0, {}
    for change, health, seconds in steps:
        before = model.status
        if change in ("commit", "other files"):
            model.push(new_content=change == "commit")
        elif change:
            model.held = (
                before.history[-1].revision if change == "hold" and before.history else None
            )
        model.run(health, seconds)
        status, running = model.status, model.status.stored_revision.number
        if health == "Current":
            were_ready.add(last_ready := running)
        assert status.last_ready_revision == last_ready
        assert {n for n, e in model.results.items() if e == "Ready"} == were_ready & {
            *model.results
        }
        assert {running, last_ready} - {0} <= {*model.results} and len(status.history) <= limit + 1
        assert list(model.results) == sorted(model.results, reverse=True)
        assert all(contents.setdefault(e.revision, e.digest) == e.digest for e in status.history)
        if status.rollback:
            assert status.revision == before.revision and running == status.rollback.revision
            assert running == (model.held or last_ready)
        if status.rejected:
            assert rolls_back and last_ready and status.rejected.revision not in were_ready
            assert not lifecycle.pin(status, sticky=True)
        if not change and before.rollback:  # it never loops
            assert (status.rollbacks, running) == (before.rollbacks, before.rollback.revision)
        bad = health == "Failed" or status.ready.reason == "Timeout"
        if bad and rolls_back and not status.rollback and last_ready and running not in were_ready:
            assert bool(status.rejected) == (contents[running] != contents[last_ready])


def test_commits_to_other_files_do_not_push_out_earlier_content():
    model = Model(limit=3)
    for new_content in (True, True, False, False, False, False):
        model.run("Current")
        model.push(new_content=new_content)
    assert list(model.results) == [6, 5, 2, 1]


def test_an_object_that_had_failed_before_gets_until_the_timeout_to_recover():
    model = Model()
    model.run("Current")
    long_ago = model.now
    model.push()
    model.run("Failed", 10, written_at=long_ago)
    assert model.status.ready.reason == "Failed" and not model.status.rejected
    model.run("Failed", 60, written_at=long_ago)
    assert model.status.rejected


@pytest.mark.parametrize(
    ("result", "health"),
    [
        (Result(ResultType.RETRIABLE, "", "PruneHeld"), "Current"),
        (Result.unsettled(SEEN["InProgress"], "pruning"), "Current"),
        (Result(ResultType.FAILED, "the cluster does not answer"), "InProgress"),
    ],
)
def test_a_timeout_that_shows_nothing_wrong_with_the_objects_rejects_nothing(result, health):
    model = Model()
    model.run("Current")
    model.push()
    model.run("InProgress")
    rollout = history.RunningRollout(deployed(config_map("a"), status=health), rolls_back=True)
    later = model.now + timedelta(hours=1)
    status = lifecycle.conclude(model.status, result, TIMING, later, rollout=rollout)
    assert status.ready.reason == "Timeout" and not status.rejected
