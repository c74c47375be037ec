"""The Event recorder."""

import asyncio
import time

import pytest

from holdfast_common.kube.events import EventRecorder, ObjectReference
from holdfast_common.kube.objects import Key, Resource
from tests.support.api import EVENT

MAPS = Resource("v1", "configmaps", "ConfigMap")


@pytest.fixture
async def recorder(connect, proxy):
    recorder = EventRecorder(connect(proxy.kubeconfig), "tests")
    task = asyncio.create_task(recorder.run())
    yield recorder
    task.cancel()


def subject(api, name="one"):
    return ObjectReference(MAPS, Key(api.namespace, name), f"uid-{name}")


async def test_repeats_share_one_event_even_after_it_expired(api, recorder, proxy):
    for number in range(50):
        recorder.warning(subject(api), "Stuck", f"message {number}")
    await recorder.flush(30)
    recorder.warning(subject(api), "Stuck", "the last")
    await recorder.flush(30)
    (event,) = api.list(EVENT)
    assert (event["count"], event["message"]) == (51, "the last")
    assert len(proxy.writes()) == 2

    api.delete(EVENT)
    recorder.warning(subject(api), "Stuck", "x" * 5000)
    await recorder.flush(30)
    assert [each["count"] for each in api.list(EVENT)] == [52]


async def test_a_warning_overtakes_a_flood_and_survives_an_outage(api, recorder, proxy):
    proxy.inject("events", times=1, status=500)
    recorder.warning(subject(api, "x" * 253), "Important", "read me")
    for number in range(5000):
        recorder.normal(subject(api, f"n{number}"), "Routine", "as usual")
    await asyncio.to_thread(api.wait_event, "x" * 253, "Important")
    assert [each.body["reason"] for each in proxy.writes()[:2]] == ["Important"] * 2


async def test_a_slow_server_gets_normal_events_slowly(api, recorder, proxy):
    proxy.inject("events", times=2, before=lambda: time.sleep(0.2))
    recorder.warning(subject(api, "urgent"), "Trouble", "it hurries only itself")
    for name in ("first", "second"):
        recorder.normal(subject(api, name), "Routine", "as usual")
    await asyncio.to_thread(api.wait_event, "second", "Routine")
    _, first, second = proxy.writes()
    assert second.at - first.at > 0.6
