"""Requests: typed errors, deadlines, retries, pages and pools."""

import asyncio
import dataclasses

import pytest

from holdfast_common.kube import client as client_module
from holdfast_common.kube import errors
from holdfast_common.kube.client import Selection
from holdfast_common.kube.discovery import Discovery, State, installation_of
from holdfast_common.kube.objects import LEASES, NAMESPACES, Key, Resource
from holdfast_common.kube.transport import Pool
from tests.support.api import CONFIG_MAP, CRD
from tests.support.waiting import until

MAPS = Resource("v1", "configmaps", "ConfigMap")


@pytest.fixture
def client(connect, proxy):
    return connect(proxy.kubeconfig)


@pytest.fixture
def key(api):
    api.create(CONFIG_MAP, "one")
    return Key(api.namespace, "one")


async def test_errors_have_types(client, key):
    with pytest.raises(errors.NotFound):
        await client.get(MAPS, key._replace(name="other"))
    for unserved in ("v9", "none.example.com/v1", "solar.opendefense.cloud/v9"):
        with pytest.raises(errors.NotServed):
            await client.find(dataclasses.replace(MAPS, api_version=unserved), key)
    with pytest.raises(errors.AlreadyExists):
        await client.create(MAPS, {"metadata": key._asdict()})
    with pytest.raises(errors.Invalid):
        await client.create(MAPS, {"metadata": key._replace(name="UPPER")._asdict()})
    with pytest.raises(errors.Conflict):
        await client.delete(MAPS, key, uid="another", resource_version="1")


@pytest.mark.parametrize("name", ["", "..", "../secrets", "a%2Fb", "one?watch=true", "one#", "a b"])
async def test_a_name_stays_a_name(client, key, proxy, name):
    assert await client.find(MAPS, key._replace(name=name)) is None
    assert all("?" not in each.url and "/configmaps/" in each.url for each in proxy.requests)


async def test_a_hung_request_meets_its_deadline(connect, proxy, key):
    hung = proxy.inject("configmaps", hang=True)
    with pytest.raises(errors.NoReply, match=r"no answer in 0\.5s"):
        await connect(proxy.kubeconfig, timeout=0.5, attempts=1).get(MAPS, key)
    assert hung.hits <= 1


async def test_retries_ride_out_faults_and_honour_retry_after(client, proxy, key):
    proxy.inject("configmaps", times=1, status=429, headers={"Retry-After": "1"})
    proxy.inject("configmaps", times=1, status=503)
    proxy.inject("configmaps", times=1, reset=True)
    assert (await client.get(MAPS, key))["metadata"]["name"] == "one"
    first, second, _, _ = proxy.requests
    assert second.at - first.at >= 1


async def test_a_403_right_after_a_broken_connection_may_be_a_starting_server(client, proxy, key):
    proxy.inject("configmaps", times=1, reset=True)
    proxy.inject("configmaps", times=2, status=403)
    assert (await client.get(MAPS, key))["metadata"]["name"] == "one"
    proxy.inject("configmaps", times=1, status=403)
    with pytest.raises(errors.Forbidden):
        await client.get(MAPS, key)


async def test_a_long_retry_after_is_handed_to_the_caller(client, proxy, key):
    proxy.inject("configmaps", status=429, headers={"Retry-After": "600"})
    with pytest.raises(errors.TooManyRequests) as raised:
        await client.get(MAPS, key)
    assert raised.value.retry_after == 600 and len(proxy.requests) == 1


async def test_no_layer_repeats_a_write_that_must_not_be_repeated(client, proxy, key):
    metadata = (await client.get(MAPS, key))["metadata"]  # leaves a connection to reuse
    proxy.inject("^(DELETE|POST)", lose_reply=True)
    with pytest.raises(errors.NoReply):
        await client.without_retries().delete(
            MAPS, key, uid=metadata["uid"], resource_version=metadata["resourceVersion"]
        )
    with pytest.raises(errors.NoReply):
        await client.create(MAPS, {"metadata": key._asdict()})
    assert [each.method for each in proxy.writes()] == ["DELETE", "POST"]


async def test_the_write_guard_runs_before_every_attempt(client, proxy, key):
    def only_once():
        if proxy.writes():
            raise errors.WriteRefused("no longer the leader")

    proxy.inject("^PATCH", status=500)
    with pytest.raises(errors.WriteRefused):
        await client.guarded(only_once).merge_patch(MAPS, key, {"data": {"a": "b"}})
    assert len(proxy.writes()) == 1


async def test_the_write_guard_runs_after_a_slow_handshake(connect, plane, key, tmp_path):
    dialled, writers = [], []

    async def copy(reader, writer):
        writers.append(writer)
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)

    async def relay(reader, writer):
        dialled.append(writer)
        answers, upstream = await asyncio.open_connection("127.0.0.1", plane.port)
        await asyncio.gather(copy(reader, upstream), copy(answers, writer))

    def leads_until_dialled():
        if dialled:
            raise errors.WriteRefused("no longer the leader")

    async with await asyncio.start_server(relay, "127.0.0.1") as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        client = connect(plane.write_kubeconfig(tmp_path / "kubeconfig", url=url))
        with pytest.raises(errors.WriteRefused):
            await client.guarded(leads_until_dialled).merge_patch(MAPS, key, {"data": {"a": "b"}})
        assert "data" not in await client.get(MAPS, key) and len(dialled) == 1
        for writer in writers:
            writer.close()


async def test_a_server_that_hangs_up_in_the_handshake_gets_a_reason(connect, plane, key, tmp_path):
    async def hang_up(reader, writer):
        await reader.read(1 << 16)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1") as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        client = connect(plane.write_kubeconfig(tmp_path / "kubeconfig", url=url))
        with pytest.raises(errors.Unreachable, match=f"cannot reach {url}: ConnectionResetError"):
            await client.get(MAPS, key)


async def test_lists_come_in_pages_of_one_snapshot(api, client, proxy, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        api.create(CONFIG_MAP, name)
    proxy.inject("continue=", times=1, before=lambda: api.delete(CONFIG_MAP, "e"))
    names = [
        each["metadata"]["name"] async for each in client.items(MAPS, Selection(api.namespace))
    ]
    assert names == list("abcde") and len(proxy.requests) == 3


async def test_a_full_pool_starves_neither_the_lease_nor_watches(api, client, proxy, key):
    cursor = (await client.get(MAPS, key))["metadata"]["resourceVersion"]
    hung = proxy.inject("configmaps/one", hang=True)
    stuck = [asyncio.create_task(client.get(MAPS, key)) for _ in range(Pool.REQUESTS.value + 5)]
    await until(lambda: hung.hits == Pool.REQUESTS.value)
    assert await dataclasses.replace(client, pool=Pool.LEASE).find(LEASES, key) is None
    api.create(CONFIG_MAP, "two")
    events = client.watch(MAPS, Selection(key.namespace), cursor, 30)
    assert [(await anext(events))[0] for _ in range(2)] == ["OPENED", "ADDED"]
    await events.aclose()
    for task in stuck:
        task.cancel()


async def test_discovery_tells_absent_from_moved_from_failing(api, own_solar, client, proxy):
    async def state(version="v1alpha1"):
        found = await Discovery(client.without_retries()).locate(
            "targets", [f"{own_solar.group}/{version}"]
        )
        return found.state

    assert await state() is State.ABSENT
    own_solar.install(own_solar.target)
    assert await state() is State.SERVED
    assert await state("v2") is State.ELSEWHERE

    name = own_solar.crd_name(own_solar.target)
    (version,) = api.get(CRD, name)["spec"]["versions"]
    api.patch(CRD, name, {"spec": {"versions": [{**version, "served": False}]}})
    assert await state("v2") is State.ELSEWHERE

    proxy.inject(own_solar.group, status=503)
    assert await state() is State.FAILED
    assert not proxy.seen("GET /apis$")
    assert not (await installation_of(client, NAMESPACES)).being_removed
