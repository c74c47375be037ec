"""A set from a backup, which has no status."""

from tests.support.data import back_up, restore, wipe
from tests.support.sets import COMPONENT_SET, STAGES, waves_of


def test_a_restored_set_changes_no_member_and_rolls_the_next_commit_out(api, app, fleet, start):
    service, first = start(), fleet.commit("1")
    fleet.create(waves=waves_of(*STAGES))
    fleet.wait("Ready")
    backup = back_up(api, COMPONENT_SET)
    service.kill()
    wipe(api, COMPONENT_SET)

    start()
    restore(api, backup)

    fleet.wait("Ready", ready=len(STAGES))
    assert fleet.pins() == dict.fromkeys(STAGES, first)
    assert set(fleet.generations().values()) == {1}
    fleet.commit("2")
    for stage in STAGES:
        app.wait_value(stage, "2")
