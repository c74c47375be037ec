from holdfast_component_reconciler.watch.drift_backoff import DriftBackoff


def test_a_fight_slows_down_and_is_forgotten_after_a_calm():
    fight, now, waits = DriftBackoff(), 1000.0, []
    for _ in range(13):
        waits.append(fight.wait(now))
        now += waits[-1]
        fight.note_repair(now)
    assert waits == [0, 0, 0, 0, 0, 10, 20, 40, 80, 160, 320, 600, 600]
    fight.note_repair(now + 700)
    assert fight.wait(now + 700) == 0
