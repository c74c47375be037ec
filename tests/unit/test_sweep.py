"""When an object that was found unused is collected. The clock is an argument."""

from holdfast_common import Key
from holdfast_common.protection.sweep import Sweep
from holdfast_component_gc.config import ComponentGCConfiguration

DELAY = ComponentGCConfiguration().sweep_delay
KEY = Key("catalog", "shop")


def test_by_default_an_orphan_is_swept_within_a_minute_even_after_a_failover():
    sweep, leading_from = Sweep(DELAY), ComponentGCConfiguration().leader_election.lease_duration
    assert sweep.remaining(KEY, leading_from) >= 30
    assert sweep.remaining(KEY, 55) == 0


def test_one_that_was_seen_in_use_does_not_wait_but_its_successor_does():
    sweep = Sweep(DELAY)
    sweep.saw_use(KEY)
    assert sweep.remaining(KEY, 100) == 0
    sweep.forget(KEY)
    assert sweep.remaining(KEY, 101) == DELAY


def test_a_restore_of_an_hour_loses_nothing_and_its_orphan_goes_afterwards():
    sweep, keys, now = Sweep(DELAY), [Key("catalog", f"c{number}") for number in range(180)], 0
    sweep.remaining(KEY, now)
    for key in keys:  # first come the Components
        now += 10
        assert sweep.remaining(KEY, now) > 0
        sweep.remaining(key, now)
    for key in keys:  # and then their versions
        now += 10
        assert sweep.remaining(key, now) > 0
        sweep.stop_waiting(key, now)
    assert sweep.remaining(KEY, now + DELAY) == 0


def test_everyday_work_does_not_put_the_sweep_off():
    sweep, busy = Sweep(DELAY), Key("catalog", "busy")
    sweep.remaining(KEY, 0)
    for now in range(int(DELAY)):
        sweep.stop_waiting(busy, now)
        sweep.saw_use(busy)
        sweep.remaining(busy, now)
        sweep.forget(busy)
    assert sweep.remaining(KEY, DELAY) == 0
