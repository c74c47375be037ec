import pytest

from tests.chaos.run import run


@pytest.mark.timeout(400)
def test_a_minute_of_chaos_breaks_no_rule(tmp_path):
    report = run(seed=0, operations=600, faults=14, folder=tmp_path)
    assert report.violations == []
    assert all(report.counts[each] for each in ("releases", "collections", "prunes", "pins"))
