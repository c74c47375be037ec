"""Optional, failing, moved and deleted kinds."""

import pytest

from tests.support.api import CRD, Kind
from tests.support.crds import crd_version, install_kind
from tests.support.launcher import wait_healthy, wait_unhealthy


@pytest.fixture
def solar(own_solar):
    own_solar.install(own_solar.registry, own_solar.binding)
    return own_solar


@pytest.fixture
def config(solar):
    return solar.watched(*solar.registry_kinds)


def test_absent_targets_have_no_referrers_but_one_installed_since_counts(api, solar, config, start):
    service = start(config=config)
    solar.catch_up_registries()
    wait_healthy(service)

    solar.add_bound("main")
    solar.install(solar.target)
    solar.add_target("edge", "main")
    api.delete(solar.binding, "main-1")
    api.wait_gone(solar.binding, "main-1")
    assert solar.registry_protected("main")


@pytest.mark.parametrize("trouble", ["moved", "unlistable"])
def test_unseen_targets_block_releases_but_not_protection(
    api, solar, config, start, proxy, holdfast, trouble
):
    fault = proxy.inject(r"/targets\?", status=403, times=0 if trouble == "moved" else 1000)
    if trouble == "moved":
        install_kind(api, Kind(f"{solar.group}/v2", "targets", "Target"))
    else:
        solar.install(solar.target)
    service = start(config=config, via=proxy, ready=False)
    solar.add_bound("main")
    api.delete(solar.binding, "main-1")
    for name in ("main", "main-1"):
        api.wait_event(name, "ReferrersUnknown", "targets")
    wait_unhealthy(service, "targets")
    status, out, _ = holdfast("doctor", config=config, via=proxy)
    assert status == 1 and "nothing is released" in out and "cannot be counted" in out
    assert solar.registry_protected("main")

    fault.lift()
    if trouble == "moved":
        versions = [crd_version("v2"), crd_version("v1alpha1", storage=False)]
        api.patch(CRD, solar.crd_name(solar.target), {"spec": {"versions": versions}})
    api.wait_gone(solar.binding, "main-1")
    assert not solar.registry_protected("main")
    wait_healthy(service)


def test_failing_discovery_is_not_absence(api, solar, config, start, proxy):
    service = start(config=config, via=proxy)
    solar.add_bound("main")
    outage = proxy.inject(f"GET /apis/{solar.group}/v1alpha1$", status=503)
    api.delete(solar.binding, "main-1")
    wait_unhealthy(service, "Nothing is released")
    assert solar.registry_protected("main")
    outage.lift()
    solar.wait_registry("main", protected=False)


def test_bindings_are_freed_once_the_registry_kind_is_gone(api, solar, config, start):
    service = start(config=config)
    solar.add_binding("left-over", "nowhere")
    solar.catch_up_registries()
    api.delete(CRD, solar.crd_name(solar.registry))
    wait_unhealthy(service, "required resource registries")
    api.delete(CRD, solar.crd_name(solar.binding))
    api.wait_gone(CRD, solar.crd_name(solar.binding))


def test_registries_are_freed_once_the_binding_kind_is_gone(api, solar, config, start):
    solar.install(solar.target)
    service = start(config=config)
    solar.add_bound("main")
    solar.add_target("edge", "main")
    api.delete(CRD, solar.crd_name(solar.binding))
    wait_unhealthy(service, "required resource registrybindings")
    for kind in (solar.registry, solar.target):
        api.delete(CRD, solar.crd_name(kind))
    api.wait_gone(CRD, solar.crd_name(solar.registry))
