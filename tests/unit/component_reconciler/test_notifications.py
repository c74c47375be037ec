"""What is sent to Flux's notification receiver."""

import pytest

from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.status.notifications import _revision_of


@pytest.mark.parametrize(("state", "named"), [("Ready", "main@good"), ("Error", "main@bad")])
def test_an_event_names_the_commit_that_its_state_is_about(state, named):
    status = Status(
        state=state, last_applied_revision="main@good", last_attempted_revision="main@bad"
    )
    assert _revision_of(status) == named
