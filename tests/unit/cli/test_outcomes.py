"""When the subcommands that act take a status for their answer, and what they make of it."""

from datetime import UTC, datetime

import pytest

from holdfast_cli.actions import previous
from holdfast_cli.outcomes import ERROR_GRACE, ROLLBACK_GRACE, SUCCESS, Goal, outcome_of
from holdfast_component_reconciler.api.history import hold_refused
from holdfast_component_reconciler.api.names import APPROVE, REQUESTED_AT, ROLLBACK_TO
from holdfast_inspect.currency import is_current
from tests.unit.component_reconciler.statuses import entry, having, held, plan, rejected, status

WAITING = status("Pending/AwaitingApproval", plan=plan(2))
HELD = status("Ready/RolledBack", **held(1))
REFUSED = status("Error", f"{hold_refused('7')} the history has only 3, 2, 1")
REFUSED = REFUSED.with_bookkeeping(datetime(2030, 1, 1, tzinfo=UTC), refused_hold="7")
REFUSED_WHILE_HELD = REFUSED.changed(**held(1, ""))
BAD_SPEC = status("Error", f"entry 0 is bad. It is at 1 as {ROLLBACK_TO} asks", **held(1))


@pytest.mark.parametrize(
    ("seen", "annotations", "current"),
    [
        (status("Ready"), {}, True),
        (status("Ready", observed_generation=0), {}, False),
        (status("Ready"), {REQUESTED_AT: "b"}, False),
        (status("Ready", last_handled_reconcile_at="a"), {REQUESTED_AT: "b"}, False),
        (status("Ready", last_handled_reconcile_at="b"), {REQUESTED_AT: "b"}, True),
        (status("Ready", last_handled_reconcile_at="a"), {}, True),
        (status("Processing"), {REQUESTED_AT: "b"}, True),
        (status("Error/RolledBack", **rejected("Ready")), {REQUESTED_AT: "b"}, False),
        (WAITING, {REQUESTED_AT: "b"}, False),
        (WAITING, {APPROVE: "1"}, True),
        (WAITING, {APPROVE: "2"}, False),
        (WAITING, {ROLLBACK_TO: "1"}, False),
        (status("Ready"), {ROLLBACK_TO: "1"}, False),
        (status("Error/RolledBack", **rejected("Ready")), {ROLLBACK_TO: "1"}, False),
        (HELD, {ROLLBACK_TO: "1"}, True),
        (HELD, {ROLLBACK_TO: "2"}, False),
        (HELD, {}, False),
        (status("Error/Failed", **held(1, "Failed")), {}, False),
        (WAITING.changed(**held(1)), {}, True),
        (REFUSED, {ROLLBACK_TO: "7"}, True),
        (REFUSED, {ROLLBACK_TO: "2"}, False),
        (REFUSED, {}, False),
        (REFUSED_WHILE_HELD, {ROLLBACK_TO: "7"}, True),
        (REFUSED_WHILE_HELD, {ROLLBACK_TO: "1"}, False),
        (BAD_SPEC, {ROLLBACK_TO: "1"}, True),
        (BAD_SPEC, {ROLLBACK_TO: "0"}, False),
        (status("Error", "the source is down"), {ROLLBACK_TO: "1"}, False),
    ],
)
def test_a_status_from_before_a_change_is_not_its_answer(seen, annotations, current):
    assert is_current(having(seen, annotations), expects_echo=True, before=seen) is current


def test_a_new_error_counts_although_it_keeps_the_annotation_from_being_followed():
    refused = having(status("Error", "adoption is refused", plan=plan(2)), {APPROVE: "2"})
    assert is_current(refused, expects_echo=True, before=WAITING)


def test_a_crd_that_drops_the_echo_of_a_request_still_gives_an_answer():
    assert is_current(having(status("Ready"), {REQUESTED_AT: "b"}), expects_echo=False)


@pytest.mark.parametrize(
    ("goal", "seen"),
    [
        (Goal(), status("Ready")),
        (Goal(), HELD),
        (Goal(revision=1, held=True), HELD),
        (Goal(revision=1), WAITING.changed(history=(entry(1),))),
        (Goal(revision=1), status("Processing", running=2, history=(entry(2, ""), entry(1)))),
    ],
)
def test_success(goal, seen):
    assert outcome_of(goal, having(seen)) == SUCCESS


@pytest.mark.parametrize(
    ("goal", "seen", "failure", "grace"),
    [
        (Goal(), WAITING, "awaits approval", 0),
        (Goal(), status("Pending/Suspended"), "is suspended", 0),
        (Goal(), status("Pending/PruneHeld", "too many"), "too many", ERROR_GRACE),
        (Goal(), status("Pending/Timeout", "no source"), "has failed: no source", ERROR_GRACE),
        (Goal(), status("Error/Failed", **rejected()), "has failed", ROLLBACK_GRACE),
        (Goal(), status("Error/Failed", **rejected("Failed")), "has failed", ERROR_GRACE),
        (Goal(revision=2), status("Error/RolledBack", **rejected("Ready")), "rolled back", 0),
        (Goal(revision=2), status("Ready", history=(entry(3),)), "without revision 2", 0),
        (Goal(revision=2, held=True), HELD.changed(history=(entry(2),)), "no longer held", 0),
        (Goal(latest=True), HELD, "the latest is not deployed", 0),
        (Goal(suspended=True), status("Ready"), "resumed by someone else", 0),
    ],
)
def test_failure(goal, seen, failure, grace):
    outcome = outcome_of(goal, having(seen))
    assert failure in outcome.failure and outcome.grace == grace


def test_an_approved_revision_is_followed_until_it_has_pruned():
    pruning = status("Processing", "pruning", running=2, history=(entry(2), entry(1)))
    assert outcome_of(Goal(revision=2), having(pruning)) is None


def test_a_rollback_is_followed_although_its_target_was_ready_once():
    going = status("Processing", **held(1, ""), history=(entry(1),))
    assert outcome_of(Goal(revision=1, held=True), having(going)) is None


def test_a_rollback_is_followed_while_what_it_mends_is_still_failed():
    assert outcome_of(Goal(), having(status("Error/Failed", **rejected("")))) is None


def test_the_default_target_is_older_was_ready_and_differs():
    history = (
        entry(6, content="c"),
        entry(5),
        entry(4),
        entry(3, "Failed", "d"),
        entry(2, content="b"),
    )
    assert previous(status("Ready", running=5, history=history)).revision == 2
    assert previous(status("Ready", running=2, content="b", history=history)) is None
    assert previous(status("Pending")) is None
