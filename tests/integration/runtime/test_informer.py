"""List-watch under faults."""

import asyncio
import threading

import pytest

from holdfast_common.kube.client import Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Key, Resource
from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import CONFIG_MAP, SECRET, Api
from tests.support.proxy import Proxy
from tests.support.waiting import until

MAPS = Resource("v1", "configmaps", "ConfigMap")
SECRETS = Resource("v1", "secrets", "Secret")


def colour(obj):
    return obj.get("data", {}).get("colour")


@pytest.fixture
async def watch(connect):
    tasks = []

    async def start(api, proxy, resource=MAPS, fields_of=colour, metadata_only=False, **options):
        selection = Selection(api.namespace, metadata_only=metadata_only)
        informer = Informer(connect(proxy.kubeconfig), resource, fields_of, selection, **options)
        changes = []
        informer.on_change.append(
            lambda old, new: changes.append(
                ((old or new).key.name, old and old.fields, new and new.fields)
            )
        )
        tasks.append(asyncio.create_task(informer.run()))
        await until(informer.synced.is_set)
        return informer, changes

    yield start
    for task in tasks:
        assert not task.done()
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def test_it_keeps_the_declared_fields_and_their_index_current(api, proxy, watch):
    api.create(CONFIG_MAP, "a", data={"colour": "red", "bulk": "x" * 1000})
    informer, changes = await watch(api, proxy)
    index = informer.cache.add_index(lambda entry: [entry.fields])
    assert informer.cache.get(Key(api.namespace, "a")).fields == "red"

    api.create(CONFIG_MAP, "b", data={"colour": "red", "bulk": "<" * 900_000})  # a 5 MB line
    api.patch(CONFIG_MAP, "a", {"data": {"colour": "blue"}})
    api.delete(CONFIG_MAP, "b")
    await until(lambda: len(changes) == 3)
    assert changes == [("b", None, "red"), ("a", "red", "blue"), ("b", "red", None)]
    assert list(index.terms()) == ["blue"]
    assert "allowWatchBookmarks=true" in proxy.seen("watch=true")[0].url


async def test_a_metadata_only_watch_never_sees_secret_values(api, proxy, watch):
    leak = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    api.create(SECRET, "listed", metadata=leak, stringData={"password": "hunter2"})
    informer, changes = await watch(api, proxy, SECRETS, repr, metadata_only=True)
    api.create(SECRET, "watched", metadata=leak, stringData={"password": "hunter2"})
    await until(lambda: changes)
    assert len(informer.cache) == 2
    for entry in informer.cache:
        assert "hunter2" not in entry.fields and "password" not in entry.fields


async def test_a_cut_watch_resumes_without_replaying_or_listing(api, proxy, watch):
    _, changes = await watch(api, proxy)
    api.create(CONFIG_MAP, "a", data={"colour": "red"})
    await until(lambda: changes)
    proxy.cut_watches()
    api.create(CONFIG_MAP, "b", data={"colour": "blue"})
    await until(lambda: len(changes) >= 2)
    assert changes == [("a", None, "red"), ("b", None, "blue")]
    assert len(proxy.seen("limit=")) == 1


async def test_a_stalled_watch_is_noticed_and_replaced(api, proxy, watch):
    proxy.freeze_watches("configmaps")
    informer, changes = await watch(api, proxy, watch_timeout=1)
    api.create(CONFIG_MAP, "a", data={"colour": "red"})
    await until(lambda: len(proxy.seen("watch=true")) >= 2)
    assert "no answer" in str(informer.failure) and not changes
    proxy.thaw()
    await until(lambda: changes and informer.failure is None)


async def test_failing_watches_back_off_and_honour_retry_after(api, proxy, watch):
    proxy.inject("watch=true", times=1, status=429, headers={"Retry-After": "1"})
    proxy.inject("watch=true", times=2, status=503)
    proxy.inject("watch=true", times=2, status=200)  # a stream that ends at once, in nonsense
    _, changes = await watch(api, proxy)
    api.create(CONFIG_MAP, "a", data={"colour": "red"})
    await until(lambda: changes)
    times = [each.at for each in proxy.seen("watch=true")]
    assert times[1] - times[0] >= 1
    assert times[5] - times[4] >= 0.4


async def test_an_expired_cursor_brings_a_relist_with_all_that_was_missed(watch, tmp_path):
    with ControlPlane() as plane:
        api, proxy = Api(plane), Proxy(plane, tmp_path / "proxy")
        for name in ("changed", "deleted", "replaced", "same"):
            api.create(CONFIG_MAP, name, data={"colour": "red"})
        outage = proxy.inject("watch=true", hang=True)
        _, changes = await watch(api, proxy, watch_timeout=2)

        api.patch(CONFIG_MAP, "changed", {"data": {"colour": "blue"}})
        api.delete(CONFIG_MAP, "deleted")
        api.delete(CONFIG_MAP, "replaced")
        api.create(CONFIG_MAP, "replaced", data={"colour": "green"})
        api.create(CONFIG_MAP, "new", data={"colour": "pink"})
        plane.restart_api_server()  # its watch cache now begins after our cursor
        outage.lift()

        await until(lambda: len(changes) >= 5)
        proxy.close()
    assert [each.status for each in proxy.requests if each.expired] == [200]
    assert changes == [
        ("deleted", "red", None),
        ("changed", "red", "blue"),
        ("new", None, "pink"),
        ("replaced", "red", None),
        ("replaced", None, "green"),
    ]


async def test_a_watch_that_fails_slowly_keeps_counting_as_failing(api, proxy, watch):
    def slowly():
        threading.Event().wait(1.2)

    proxy.inject("watch=true", before=slowly, status=503)
    informer, _ = await watch(api, proxy)
    await until(lambda: informer.failure)
    since = informer.failing_since
    await until(lambda: len(proxy.seen("watch=true")) >= 3)
    assert informer.failure and informer.failing_since == since


async def test_no_list_names_a_version_that_could_be_too_large(api, proxy, watch):
    proxy.inject("watch=true", status=410, times=1)
    await watch(api, proxy)
    await until(lambda: len(proxy.seen("limit=")) == 2)
    assert not proxy.seen("^(?!.*watch=true).*resourceVersion")
