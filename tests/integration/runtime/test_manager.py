"""The library as a controller's author uses it."""

import asyncio
import contextlib
import ssl
from typing import ClassVar

import aiohttp
import pytest
import yaml
from aiohttp import web

from holdfast_common import (
    ConfigError,
    ControllerManagerConfiguration,
    FatalError,
    Manager,
    WatchedResource,
)
from holdfast_common.kube.events import EventRecorder
from holdfast_sandbox.certificates import Authority
from holdfast_sandbox.processes import free_ports
from tests.support.api import CONFIG_MAP
from tests.support.waiting import until


class GreeterConfiguration(ControllerManagerConfiguration):
    default_resources: ClassVar = {
        "maps": WatchedResource(resources="configmaps", api_version="v1")
    }
    greeting: str = "hello"


@pytest.fixture
def build(plane, api, tmp_path):
    def from_file(*config_type, **settings):
        kind = config_type[0].__name__ if config_type else "ControllerManagerConfiguration"
        spec = {
            "kubeconfig": str(plane.kubeconfig),
            "namespace": api.namespace,
            "metricsBindAddress": "0",
            "health": {"healthProbeBindAddress": "0"},
            **settings,
        }
        file = tmp_path / "config.yaml"
        file.write_text(
            yaml.safe_dump(
                {"apiVersion": "config.holdfast.dev/v1alpha1", "kind": kind, "spec": spec}
            )
        )
        return Manager.from_file("greeter", file, *config_type)

    return from_file


@contextlib.asynccontextmanager
async def running(manager):
    task = asyncio.create_task(manager.run())
    try:
        yield
    finally:
        manager.stop()
        await task


def reconcile_maps(manager, reconcile):
    def setup(iteration):
        iteration.controller("maps", reconcile, iteration.watch(iteration.resources["maps"], len))

    manager.on_iteration(setup)


async def test_a_manager_with_a_custom_type_reconciles(api, build):
    manager = build(GreeterConfiguration, greeting="moin")
    seen = []

    async def reconcile(key):
        seen.append(f"{manager.config.greeting} {key.name}")

    reconcile_maps(manager, reconcile)
    api.create(CONFIG_MAP, "first")
    async with running(manager):
        await until(lambda: seen)
        api.create(CONFIG_MAP, "second")
        await until(lambda: len(seen) == 2)
    assert seen == ["moin first", "moin second"]


async def test_an_optional_resource_may_be_missing(build):
    manager = build(
        watchedResources={
            "maps": {"resources": "configmaps", "apiVersions": ["none.example.com/v2", "v1"]},
            "routes": {
                "resources": "routes",
                "apiVersion": "none.example.com/v1",
                "optional": True,
            },
        }
    )
    resolved = []
    manager.on_iteration(lambda iteration: resolved.append(iteration.resources))
    async with running(manager):
        await until(lambda: resolved)
    assert {name: each.api_version for name, each in resolved[0].items()} == {"maps": "v1"}


@pytest.mark.parametrize("death", [RuntimeError("boom"), asyncio.CancelledError()], ids=repr)
async def test_a_dead_task_fails_the_iteration_which_starts_again(build, death):
    manager, starts = build(), []

    async def task():
        starts.append(True)
        if len(starts) == 1:
            raise death
        await asyncio.Future()

    manager.on_iteration(lambda iteration: iteration.background(task))
    async with running(manager):
        await until(lambda: manager.registry.get_sample_value("holdfast_iteration_failing"))
        await until(lambda: len(starts) == 2)


async def test_a_dead_task_outside_iterations_ends_the_manager(build, monkeypatch):
    async def ends_quietly(self):
        pass

    monkeypatch.setattr(EventRecorder, "run", ends_quietly)
    with pytest.raises(FatalError, match="ended unexpectedly"):
        await build().run()


async def test_recover_panic_false_makes_a_crash_fatal(api, build):
    manager = build(GreeterConfiguration, controller={"recoverPanic": False})

    async def reconcile(key):
        raise ZeroDivisionError

    reconcile_maps(manager, reconcile)
    api.create(CONFIG_MAP, "any")
    with pytest.raises(FatalError, match="recoverPanic"):
        await manager.run()


async def test_a_webhook_listens_with_tls_and_follows_a_rotated_certificate(build, tmp_path):
    (port,) = free_ports(1)
    manager = build(port=port, host="127.0.0.1", certDir=str(tmp_path / "certs"))

    async def echo(request):
        return web.Response(text=await request.text())

    async def ask(authority):
        tls = ssl.create_default_context(cadata=authority.pem.decode())
        async with aiohttp.ClientSession() as session:
            response = await session.post(f"https://127.0.0.1:{port}/echo", data="hi", ssl=tls)
            return await response.text()

    manager.add_webhook("/echo", echo)
    started = []
    manager.on_iteration(started.append)
    first, second = Authority(), Authority()
    first.issue(tmp_path / "certs")
    async with running(manager):
        await until(lambda: started)
        assert await ask(first) == "hi"
        (tmp_path / "certs" / "tls.key").write_text("half written")
        assert await ask(first) == "hi"
        second.issue(tmp_path / "certs")
        assert await ask(second) == "hi"


async def test_a_webhook_without_certificates_is_bad_configuration(build, tmp_path):
    manager = build(certDir=str(tmp_path / "none"))
    manager.add_webhook("/echo", None)
    with pytest.raises(ConfigError, match="certDir"):
        await manager.run()
