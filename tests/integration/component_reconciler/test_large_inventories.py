"""Inventories that are too large for the status."""

import json
import sys

import pytest

from tests.support.api import CONFIG_MAP, NAMESPACE, SECRET
from tests.support.artifacts import sha256, tarball
from tests.support.deployed import COMPONENT, config_map, deployment
from tests.support.waiting import eventually

#: The service, with no room in the status for more than a few objects.
CRAMPED = """
import sys
from holdfast_component_reconciler import service
from holdfast_component_reconciler.status import writer

writer._LARGEST_COMPONENT = 3000
sys.exit(service.main())
"""
SOME = [config_map(f"c{each}") for each in range(12)]


@pytest.fixture
def start_cramped(start):
    return lambda **options: start(program=[sys.executable, "-c", CRAMPED], **options)


def inventory_secrets(api):
    return api.list(SECRET, "labelSelector=holdfast.dev/stores%3Dinventory")


@pytest.mark.scale
@pytest.mark.timeout(600)
def test_ten_thousand_objects_deploy_prune_and_delete(api, app, start, web):
    def publish(count):
        packed = tarball(
            {"all.yaml": "\n".join(json.dumps(config_map(f"c{e}")) for e in range(count))}
        )
        return web.serve("/app", packed, headers={"ETag": sha256(packed)}), sha256(packed)

    def wait_ready(digest):
        eventually(lambda: app.status().get("lastAppliedDigest") == digest, "Ready", timeout=240)
        return app.wait("Ready")

    url, digest = publish(10_000)
    first = start()
    app.create(sourceRef={"httpRepository": {"url": url}})
    status = wait_ready(digest)
    assert "all 10000 objects" in status["conditions"][2]["message"] and "inventory" not in status
    assert len(api.names(CONFIG_MAP)) == 10_000
    first.kill()
    _, digest = publish(6_000)
    start()
    assert "all 6000 objects" in wait_ready(digest)["conditions"][2]["message"]
    assert len(api.names(CONFIG_MAP)) == 6_000
    api.delete(COMPONENT, "app")
    eventually(lambda: api.get(COMPONENT, "app") is None, "it has gone", timeout=240)
    assert api.names(CONFIG_MAP) == api.names(SECRET) == []


def test_the_status_lists_what_is_unready_and_all_again_once_it_fits(
    api, app, start_cramped, holdfast
):
    start_cramped()
    unlimited = {"annotations": {"holdfast.dev/prune-limit": "100%"}}
    app.deploy(*SOME, deployment("web"), metadata=unlimited)
    status = app.wait("Processing", "waiting for")
    assert [each["name"] for each in status["inventory"]] == ["web"]
    assert "all 13 objects" in status["conditions"][2]["message"]
    assert "not ready: Deployment" in holdfast("why", "components.core.cs.sap.com/app")[1]
    assert holdfast("diff", "app")[:2] == (0, "")
    status = app.update(*SOME[:2])
    assert (len(status["inventory"]), len(status["conditions"])) == (2, 3)
    eventually(lambda: not inventory_secrets(api), "its Secrets have gone")


def test_nothing_is_applied_if_the_inventory_cannot_be_stored(api, app, start_cramped, proxy):
    fault = proxy.inject("POST .*/secrets", status=403)
    start_cramped(via=proxy)
    app.deploy(*SOME)
    app.wait("Error", "the inventory of 12 objects is too large for the status")
    assert api.names(CONFIG_MAP) == []
    fault.lift()
    app.wait("Ready", revision=1)


def test_a_lost_inventory_blocks_pruning_and_deletion_except_under_orphan(
    api, app, start_cramped, holdfast
):
    first = start_cramped()
    app.deploy(*SOME)
    app.wait("Ready")
    eventually(lambda: len(inventory_secrets(api)) == 1, "the older one has gone")
    first.kill()
    app.lose_store()
    assert "its inventory are gone" in holdfast("doctor", "--service=component-reconciler")[1]
    app.publish(SOME[0])
    start_cramped()
    app.wait("Error", "the inventory of 12 objects cannot be read")
    api.delete(COMPONENT, "app")
    app.wait("Error", "spec.deletePolicy Orphan")
    app.edit(deletePolicy="Orphan")
    api.wait_gone(COMPONENT, "app")
    assert len(api.names(CONFIG_MAP)) == 12


def test_the_inventory_outlasts_the_deletion_of_its_namespace(
    api, app, start_cramped, new_namespace, controller_manager
):
    target, first = new_namespace(), start_cramped()
    app.deploy(*SOME, namespace=target.namespace)
    app.wait("Ready")
    for each in SOME[1:]:
        target.set_finalizers(CONFIG_MAP, each["metadata"]["name"], ["example.com/hold"])
    eventually(lambda: len(inventory_secrets(api)) == 1, "the older one has gone")
    first.kill()
    controller_manager("namespace")
    api.delete(NAMESPACE, api.namespace)
    eventually(lambda: len(app.store()) == 1 and api.terminating(COMPONENT, "app"))
    start_cramped()
    app.wait("Deleting", "held by example.com/hold")
    for name in target.names(CONFIG_MAP):
        target.set_finalizers(CONFIG_MAP, name, [])
    api.wait_gone(COMPONENT, "app")
    assert target.names(CONFIG_MAP) == api.names(SECRET) == []


@pytest.mark.parametrize("by", ["release", "hand"])
def test_no_secret_is_left_stuck_when_the_components_finalizer_is_removed(
    api, app, start_cramped, holdfast, by
):
    first = start_cramped()
    app.deploy(*SOME)
    app.wait("Ready")
    first.kill()
    api.delete(COMPONENT, "app")
    api.delete(SECRET)  # as the garbage collector would
    if by == "release":
        assert holdfast("release", "component-reconciler", "--yes")[0] == 0
    else:
        api.set_finalizers(COMPONENT, "app", [])
        start_cramped()
    eventually(lambda: api.names(SECRET) == [], "the Secrets have gone")
    assert len(api.names(CONFIG_MAP)) == 12
