"""When an informer tells its listeners that it is forbidden, on a virtual clock."""

import asyncio
from types import SimpleNamespace

import pytest

from holdfast_common.kube.errors import Forbidden, KubeError
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.kube.objects import SECRETS

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize(
    ("refusals", "times_told"),
    [
        ([(0, 2)], 0),
        ([(60, 62), (100, 102)], 0),
        ([(0, 200)], 1),
        ([(0, 60), (120, 200)], 2),
    ],
)
async def test_each_refusal_that_lasts_is_told_once(refusals, times_told):
    loop, told = asyncio.get_running_loop(), []

    def pages(*_):
        if any(start <= loop.time() < end for start, end in refusals):
            raise Forbidden(403, "no rights")
        raise KubeError("the API server is down")

    client = SimpleNamespace(pages=pages, transport=SimpleNamespace(metrics=KubeMetrics()))
    informer = Informer(client, SECRETS, repr)
    informer.on_forbidden.append(lambda: told.append(loop.time()))
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(200):
            await informer.run()
    assert len(told) == times_told
