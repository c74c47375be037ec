"""Trying a write again after a conflict."""

import pytest

from holdfast_common import Conflict
from holdfast_common.kube.retry import retry_on_conflict


@pytest.mark.parametrize("conflicts", [0, 4, 5])
async def test_it_reads_between_tries_and_gives_up_after_five(conflicts):
    steps = []

    async def attempt():
        steps.append("write")
        if steps.count("write") <= conflicts:
            raise Conflict(409, "changed")
        return "written"

    async def refresh():
        steps.append("read")

    if conflicts < 5:
        assert await retry_on_conflict(attempt, refresh) == "written"
    else:
        with pytest.raises(Conflict):
            await retry_on_conflict(attempt, refresh)
    assert steps == ["write", "read"] * min(conflicts, 4) + ["write"]
