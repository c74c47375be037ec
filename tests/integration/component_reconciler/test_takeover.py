"""SAP component-operator is not run. The state that it leaves is written in its formats."""

import hashlib
import json
from datetime import UTC, datetime

import pytest

from tests.support.api import CONFIG_MAP, DEPLOYMENT, LEASE
from tests.support.deployed import COMPONENT, P, chart, config_map, deployment, files_of
from tests.support.waiting import eventually

HOOKS = {
    "install": {"helm.sh/hook": "post-install"},
    "upgrade": {"helm.sh/hook": "post-upgrade"},
    "purged": {"helm.sh/hook": "post-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"},
}
COMPONENT_DIGEST = "c" * 64


def leave_behind(app, files, objects):
    """`objects` maps each name to its inventory item's particulars."""
    api, (owner, label), now = app.api, app.owner(), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    app.deploy(files=files, metadata={"finalizers": [P]})
    inventory = []
    for name, particulars in objects.items():
        item = {
            "group": "",
            "version": "v1",
            "kind": "ConfigMap",
            "namespace": api.namespace,
            "name": name,
            "adoptionPolicy": "IfUnowned",
            "reconcilePolicy": "OnObjectChange",
            "updatePolicy": "SsaOverride",
            "deletePolicy": "Delete",
            "digest": "d" * 64,
            "applyOrder": 0,
            "deleteOrder": 0,
            "phase": "Ready",
            "status": "Current",
            "lastAppliedAt": now,
            **{key: value for key, value in particulars.items() if key != "options"},
        }
        inventory.append(item)
        if item["phase"] != "Completed":
            stamp = {"owner-id": owner, "digest": item["digest"], **particulars.get("options", {})}
            body = config_map(name, options=stamp, metadata={"labels": {f"{P}/owner-id": label}})
            api.request("POST", f"{api.path(CONFIG_MAP)}?fieldManager={P}", body)
    text = json.dumps([{"files": files}], sort_keys=True, separators=(",", ":"))
    digest = hashlib.sha256(text.encode()).hexdigest()
    artifact = {
        "url": f"blueprint://{api.namespace}/app/{digest}",
        "digest": digest,
        "revision": "generation:1",
    }
    ready = {"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": now}
    status = {
        **dict.fromkeys(("observedGeneration", "appliedGeneration"), 1),
        **dict.fromkeys(("lastObservedAt", "lastAppliedAt"), now),
        **dict.fromkeys(("processingDigest", "lastProcessingDigest"), COMPONENT_DIGEST),
        **dict.fromkeys(("lastAttemptedDigest", "lastAppliedDigest"), digest),
        **dict.fromkeys(("lastAttemptedRevision", "lastAppliedRevision"), "generation:1"),
        "revision": 7,
        "state": "Ready",
        "inventory": inventory,
        "conditions": [{**ready, "message": "Dependent resources successfully reconciled"}],
        "sourceRef": {"artifact": artifact, "digest": "e" * 64},
    }
    api.patch(COMPONENT, "app", {"status": status}, "status")


def with_hooks(value="1"):
    hooks = [config_map(name, options=options) for name, options in HOOKS.items()]
    return chart(files_of(config_map("plain", value), *hooks))


@pytest.fixture
def uids(api, app):
    """The objects of a chart with hooks, as upstream has left them."""
    hook = {"applyOrder": 101, "updatePolicy": "Recreate"}
    rerun = {
        **hook,
        "reconcilePolicy": "OnObjectOrComponentChange",
        "digest": f"{'d' * 64}@{COMPONENT_DIGEST}",
    }
    items = {
        "plain": {},
        "install": {**hook, "reconcilePolicy": "Once", "digest": "__once__"},
        "upgrade": rerun,
        "purged": {**rerun, "phase": "Completed", "status": ""},
    }
    leave_behind(app, with_hooks(), items)
    return {name: api.uid(CONFIG_MAP, name) for name in items}


def test_nothing_is_recreated_or_rerun_until_something_changes(api, app, start, proxy, uids):
    start(via=proxy)
    status = app.wait("Ready", "is applied and ready", revision=7)
    assert app.pass_once()["revision"] == 7 and status["processingDigest"] != COMPONENT_DIGEST
    assert {name: api.uid(CONFIG_MAP, name) for name in uids} == uids
    assert not proxy.seen("DELETE .*/configmaps/|PATCH .*/configmaps/purged")
    for item in (each for each in status["inventory"] if each["name"] != "purged"):
        stamps = api.get(CONFIG_MAP, item["name"])["metadata"]["annotations"]
        assert stamps[f"{P}/digest"] == item["digest"] != "d" * 64
    assert app.update(files=with_hooks("2"))["revision"] == 8
    assert [name for name in uids if api.uid(CONFIG_MAP, name) != uids[name]] == ["upgrade"]
    assert proxy.seen("PATCH .*/configmaps/purged") and app.value("plain") == "2"


def test_a_change_made_between_the_two_operators_is_applied(api, app, start, uids):
    app.publish(files=with_hooks("2"))
    start()
    app.wait("Ready", lastAppliedRevision="generation:2", revision=8)
    assert app.value("plain") == "2" and api.uid(CONFIG_MAP, "upgrade") != uids["upgrade"]


def test_an_unchanged_deployment_keeps_its_generation_and_a_changed_one_is_applied(api, app, start):
    item = {"group": "apps", "kind": "Deployment", "phase": "Completed"}  # so no ConfigMap is made
    leave_behind(
        app,
        {"all.yaml": json.dumps(deployment("same")) + json.dumps(deployment("changed", "2"))},
        {"same": item, "changed": item},
    )
    inventory, (owner, label) = app.status()["inventory"], app.owner()
    api.patch(
        COMPONENT,
        "app",
        {"status": {"inventory": [e | {"phase": "Ready"} for e in inventory]}},
        "status",
    )
    for name in ("same", "changed"):
        body = deployment(name, "1", {"owner-id": owner, "digest": "d" * 64})
        body["metadata"]["labels"] = {f"{P}/owner-id": label}
        api.request("POST", f"{api.path(DEPLOYMENT)}?fieldManager={P}", body)
    start()
    app.wait("Processing", "waiting for", revision=7)
    app.pass_once()
    assert (
        api.get(DEPLOYMENT, "same")["metadata"]["generation"] == 1 and app.image("changed") == "2"
    )
    app.set_image("edited", "same")
    app.wait_image("1", "same")


def test_diff_rehearses_a_takeover(holdfast, uids):
    assert holdfast("diff", "app")[:2] == (0, "")


def test_an_object_under_recreate_is_kept_and_an_obsolete_one_pruned(api, app, start):
    options = {"update-policy": "recreate"}
    items = {
        "fixed": {"updatePolicy": "Recreate", "options": options},
        "old": {"digest": "", "phase": "ScheduledForDeletion"},
    }
    leave_behind(app, files_of(config_map("fixed", options=options)), items)
    uid = api.uid(CONFIG_MAP, "fixed")
    start()
    app.wait("Ready", "is applied and ready", revision=7)
    assert (api.names(CONFIG_MAP), api.uid(CONFIG_MAP, "fixed")) == (["fixed"], uid)


def test_nothing_is_written_while_upstream_holds_its_lease(api, app, start, holdfast):
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    api.create(LEASE, P, {"holderIdentity": "sap-0", "leaseDurationSeconds": 600, "renewTime": now})
    service = start()
    app.deploy(config_map("a"))
    api.wait_event("app", "WaitingForUpstream", "sap-0 holds the Lease")
    assert app.status() == {"observedGeneration": -1} and api.finalizers(COMPONENT, "app") == []
    assert service.probe("/healthz/ping")[0] == 200
    for command in (["why", "components.core.cs.sap.com/app"], ["doctor"]):
        assert "SAP component-operator is running" in holdfast(*command)[1]
    api.patch(LEASE, P, {"spec": {"leaseDurationSeconds": 1}})
    app.wait("Ready")


def test_events_reach_fluxs_receiver(api, app, start, web):
    start(f"--events-address={web.serve('/hook', status=202)}")
    uid = app.deploy(config_map("a"))["metadata"]["uid"]

    def told():
        return [e for *_, body in web.requests if (e := json.loads(body))["reason"] == "Ready"]

    (event,) = eventually(told, "the receiver has the Event")
    assert (event["involvedObject"]["kind"], event["severity"]) == ("Component", "info")
    assert event["metadata"] == {
        "core.cs.sap.com/revision": "generation:1",
        "core.cs.sap.com/token": f"{uid}:{app.status()['processingDigest']}",
    }
