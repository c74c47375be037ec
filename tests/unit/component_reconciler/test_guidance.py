import pytest
from msgspec.structs import replace

from holdfast_component_reconciler.api.history import PlannedChange
from holdfast_component_reconciler.api.names import APPROVE, ROLLBACK_TO
from holdfast_component_reconciler.describe.guidance import counts_of, next_steps, planned_changes
from tests.unit.component_reconciler.statuses import having, held, plan, rejected, status

WAITING = status("Pending/AwaitingApproval", plan=plan(3))


@pytest.mark.parametrize(
    ("obj", "words", "commands"),
    [
        (having(status("Ready")), "", []),
        (having(status("Ready"), suspend=True), "suspended", ["resume"]),
        (having(WAITING), "revision 3 awaits approval (1 to change)", ["approve"]),
        (having(WAITING, {APPROVE: "3"}), "", []),
        (having(WAITING.changed(**rejected("Ready"))), "revision 3", ["approve"]),
        (
            having(status("Error/RolledBack", **rejected("Ready"))),
            "revision 2 (v2) has failed, and was rolled back to revision 1 (v1)",
            ["reconcile"],
        ),
        (having(status("Error", **rejected())), "not been rolled back", ["reconcile", "history"]),
        (having(status("Error", **rejected("Failed"))), "so has the", ["reconcile", "history"]),
        (
            having(status("Ready", **held(1)), {ROLLBACK_TO: "1"}),
            "held at revision 1",
            ["rollback --release"],
        ),
        (
            having(status("Error", **held(1, "Failed")), {ROLLBACK_TO: "1"}),
            "the rollback has failed",
            ["rollback --to 1", "rollback --release"],
        ),
        (having(status("Error"), {ROLLBACK_TO: "7"}), "does not run", ["rollback --release"]),
    ],
)
def test_each_state_has_the_command_that_goes_on(obj, words, commands):
    steps = next_steps(obj, lambda verb: f"$ {verb}")
    assert words in "".join(steps)
    assert [each.partition("$ ")[2] for each in steps if "$ " in each] == commands


@pytest.mark.parametrize(("changes", "rest"), [(1, []), (3, ["# and 2 more"])])
def test_a_plan_counts_a_hook_once_and_says_if_its_list_is_cut(changes, rest):
    listed = PlannedChange("Change", "Secret", "a", namespace="n"), PlannedChange("Run", "Job", "j")
    shown = replace(plan(1, *listed, change=changes), create=1)
    assert planned_changes(shown) == ["# change Secret n/a", "# run Job j", *rest]
    assert counts_of(shown) == f"{changes} to change, 1 to run"
