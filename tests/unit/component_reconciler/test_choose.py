"""`choose`, as a table, and through random histories of a Component."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.bookkeeping import StoredRevision
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.history import PendingPlan, Rollback
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.reconcile.choose import (
    AwaitApproval,
    Cause,
    Delete,
    Deploy,
    Idle,
    Observe,
    Obstacle,
    Repair,
    RollBack,
    Situation,
    choose,
)
from holdfast_component_reconciler.reconcile.conclude import as_rolled_back, conclude
from holdfast_component_reconciler.status import history, lifecycle
from holdfast_component_reconciler.takeover.released_status import read_status
from tests.unit.component_reconciler.builders import config_map, deployed
from tests.unit.component_reconciler.statuses import held, rejected

LATEST, UNAPPROVED, UNREACHABLE, LOST_PIN, HOLD, ROLLBACK, RUNNING = Cause
FAILED = rejected() | {"last_ready_revision": 1}
HOLDING = {"is_held": True, "held_revision": 3}


def obstacle(cause):
    kind = ResultType.UNAPPROVED if cause is UNAPPROVED else ResultType.FAILED
    return Obstacle(cause, Result(kind, cause.name))


@pytest.mark.parametrize(
    ("status", "causes", "facts", "intent"),
    [
        ({}, [], {}, Deploy()),
        ({}, [], {"terminating": True, "suspended": True}, Delete()),
        (FAILED, [], {"suspended": True}, Idle()),
        ({}, [], HOLDING, RollBack(3, held=True)),
        ({}, [LATEST], {}, Repair()),
        ({}, [LATEST], {"rolls_back": True}, Repair(finishes_rollout=True)),
        ({}, [LATEST, RUNNING], {}, Idle()),
        ({}, [UNREACHABLE], {}, Idle()),
        ({}, [LOST_PIN], {}, Observe()),
        ({}, [UNAPPROVED], {}, AwaitApproval()),
        (FAILED, [], {}, Deploy()),
        (FAILED, [], {"inputs_rejected": True}, RollBack(1)),
        (FAILED, [UNAPPROVED], {}, RollBack(1)),
        (FAILED, [LATEST], {}, RollBack(1)),
        (FAILED, [LATEST, ROLLBACK], {}, Repair()),
        (FAILED | {"rollback": Rollback(1, 2)}, [ROLLBACK], {}, Idle()),
        (FAILED, [], HOLDING, RollBack(3, held=True)),
        ({}, [HOLD], {"is_held": True}, Repair()),
        (held(2), [HOLD], {"is_held": True}, RollBack(2, held=True)),
        (held(2), [], {}, Deploy()),
        (held(2), [UNAPPROVED], {}, RollBack(2)),
    ],
)
def test_the_choice(status, causes, facts, intent):
    obstacles = tuple(map(obstacle, causes))
    assert choose(Situation(Status(**status), obstacles=obstacles, **facts)) == intent


TIMING = Timing(timeout=60)
SEEN = {
    "Current": Findings(),
    "InProgress": Findings(waiting=("slow",)),
    "Failed": Findings(waiting=("broken",), unhealthy=("broken",)),
}


class Life(RuleBasedStateMachine):
    """A Component under OnFailure, whose only memory is its status. Commits are numbered."""

    def __init__(self):
        super().__init__()
        self.status, self.now = Status(), datetime(2030, 1, 1, tzinfo=UTC)
        #: How each commit turns out: a health, or None if it does not render.
        self.commits = ["Current"]
        self.asks, self.approved, self.hold = False, 0, 0
        #: The commit whose objects are in the cluster, and when they were written.
        self.live, self.written_at = None, self.now
        self.tried = set()

    @rule(outcome=st.sampled_from([*SEEN, None]))
    def commit(self, outcome):
        self.commits.append(outcome)

    @rule(asks=st.booleans())
    def set_approval_policy(self, asks):
        self.asks = asks

    @precondition(lambda self: self.status.plan)
    @rule()
    def approve(self):
        self.approved = self.status.plan.revision

    @rule(data=st.data())
    def hold_or_release(self, data):
        self.hold = data.draw(st.sampled_from([0, *(e.revision for e in self.status.history)]))

    @rule()
    def restart(self):
        self.status = read_status({"status": msgspec.json.decode(msgspec.json.encode(self.status))})

    @rule(seconds=st.sampled_from([1, 100]))
    def reconcile(self, seconds):
        self.now += timedelta(seconds=seconds)
        status, latest = self.status, len(self.commits) - 1
        failed = status.rejected and status.in_history(status.rejected.revision)
        situation = Situation(
            status,
            rolls_back=True,
            is_held=bool(self.hold),
            held_revision=self.hold,
            inputs_rejected=bool(
                failed and not status.plan and failed.source_digest == str(latest)
            ),
        )
        for _ in Cause:
            if not isinstance(outcome := self._carry_out(choose(situation), latest), Obstacle):
                break
            situation = situation.after(outcome, self.status)
        assert not isinstance(outcome, Obstacle)
        rollout = history.RunningRollout(self._inventory(), rolls_back=True)
        result = conclude(situation, outcome, None)
        self.status = lifecycle.conclude(self.status, result, TIMING, self.now, rollout=rollout)
        self._check(status, seconds)

    def _carry_out(self, intent, latest):
        if isinstance(intent, RollBack):
            status = history.go_back(
                self.status, intent.revision, held=intent.held, requested_at=""
            )
            commit = int(status.in_history(intent.revision).source_digest)
            return as_rolled_back(self._run(status, intent.revision, commit), intent)
        if not isinstance(intent, Deploy):
            return None if self.live is None else Result.unsettled(self._findings(), "waiting")
        artifact = Artifact("", str(latest), str(latest))
        status = lifecycle.take_up(self.status, digest_of(latest), artifact, self.now)
        self.status = status = lifecycle.attempt(status, artifact)
        if self.commits[latest] is None:
            return obstacle(LATEST)
        under_way = self.live == latest and not status.rollback
        if self.asks and not under_way and self.approved != status.revision:
            self.status = status.changed(
                plan=PendingPlan(status.revision, digest_of(latest), 0, 1, 0, 0)
            )
            return obstacle(UNAPPROVED)
        self.tried.add(status.revision)
        status = history.go_forward(status, digest_of(latest), "", 100, self.now)
        return self._run(status, status.revision, latest)

    def _run(self, status, number, commit):
        if commit != self.live:
            self.live, self.written_at = commit, self.now
        self.status = status.with_stored_revision(
            StoredRevision(number, digest_of(commit)), self.now
        )
        findings = self._findings()
        ready = Result(ResultType.READY, "ready")
        return ready if findings.settled else Result.unsettled(findings, "waiting for")

    def _findings(self):
        return SEEN[self.commits[self.live]]

    def _inventory(self):
        if self.live is None:
            return deployed()
        health, written = self.commits[self.live], timestamp(self.written_at)
        return deployed(config_map("a"), status=health, last_applied_at=written)

    def _check(self, before, seconds):
        status = self.status
        if self.hold:
            assert status.stored_revision.number == self.hold
        elif before.rejected and status.rejected == before.rejected:
            assert status.stored_revision.number == status.last_ready_revision
        # A rollout that has had its time is rejected, whatever newer commit cannot be deployed.
        running = status.stored_revision and status.in_history(status.stored_revision.number)
        overdue = seconds > TIMING.timeout and before.stored_revision == status.stored_revision
        blocked = status.revision != (running and running.revision) and not status.rollback
        if running and overdue and blocked and not self._findings().settled:
            assert status.rejected or not status.last_ready_revision

    @invariant()
    def only_what_was_let_through_runs(self):
        assert self.live is None or self.status.stored_revision.number in self.tried

    @invariant()
    def a_rollback_goes_to_what_was_ready(self):
        if number := self.status.last_ready_revision:
            assert self.commits[int(self.status.in_history(number).source_digest)] == "Current"


TestLife = Life.TestCase
TestLife.settings = settings(settings.default, max_examples=150, stateful_step_count=30)
