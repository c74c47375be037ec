"""Data stays through every kind of removal, until someone agrees to its deletion."""

import json

import pytest

from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Api, Kind
from tests.support.crds import install_kind
from tests.support.data import (
    CLAIM,
    PASSWORD,
    bind,
    bound_claim,
    claim,
    is_left_behind,
    password,
    stateful_set,
)
from tests.support.deployed import (
    COMPONENT,
    JOB,
    P,
    chart,
    config_map,
    crd_of,
    deployment,
    files_of,
    job,
    manifest,
)
from tests.support.hooks import hook
from tests.support.waiting import eventually
from tests.support.workloads import STATEFUL_SET, wait_all_ready

A = config_map("a")


def child(name, source=None, **spec):
    return manifest(
        COMPONENT, name, spec={"sourceRef": {"blueprint": {"name": source or name}}, **spec}
    )


def message_of(status):
    return status["conditions"][0]["message"]


def test_a_claim_is_retained_used_again_and_pruned_on_request(api, app, start, holdfast):
    service = start()
    app.deploy(claim(), A)
    uid = bind(api)
    app.wait("Ready")
    named = f"PersistentVolumeClaim {api.namespace}/data"
    assert f"retained: {named} (it is data)" in message_of(app.update(A))
    api.wait_event("app", "Retained", named)
    eventually(lambda: service.metric("holdfast_retained_objects") == 1, "it is counted")
    for command in (("status", "app"), ("doctor",), ("why", "component/app")):
        assert f"it retains {named}" in holdfast(*command)[1]
    assert "Retained" in holdfast("tree", "app")[1]

    assert "retained" not in message_of(app.update(claim(), A))
    app.update(A)
    status, out, errors = holdfast("prune", "app")
    assert (status, named in out, "add --yes" in errors) == (2, True, True)
    assert api.uid(CLAIM, "data") == uid
    assert holdfast("prune", "app", "--yes")[0] == 0
    assert api.names(CLAIM) == []
    assert "holdfast.dev/delete-data" not in api.get(COMPONENT, "app")["metadata"].get(
        "annotations", {}
    )


def test_a_confirmation_counts_for_its_uid_and_its_revision(api, app, start):
    start()
    app.deploy(claim(), A)
    uid = bind(api)
    revision = app.update(A)["revision"]
    for given in (f"{revision}:another-uid", f"{revision - 1}:{uid}", uid):
        api.annotate(COMPONENT, "app", {"holdfast.dev/delete-data": given})
        assert "retained" in message_of(app.pass_once())
    api.annotate(COMPONENT, "app", {"holdfast.dev/delete-data": f"{revision}:{uid}"})
    api.wait_gone(CLAIM, "data")


@pytest.mark.parametrize(
    ("options", "spec"), [({"delete-policy": "delete"}, {}), ({}, {"dataPolicy": "Delete"})]
)
def test_a_policy_deletes_data(api, app, start, options, spec):
    start()
    app.deploy(claim("pruned", options), claim("deleted", options), **spec)
    bind(api, "pruned")
    bind(api, "deleted")
    app.update(claim("deleted", options))
    app.remove()
    assert api.names(CLAIM) == []


def test_an_approval_deletes_the_data_that_its_plan_names(api, app, start):
    start()
    app.publish(claim("inner"), config_map("theirs"), name="child")
    app.deploy(claim("old"), claim(), child("child"), A)
    uid, _, _ = (bind(api, name) for name in ("data", "old", "inner"))
    app.update(claim(), child("child"), A)
    app.edit(approvalPolicy="Deletions")
    app.wait("Ready")
    app.publish(A)
    plan = app.wait("Pending/AwaitingApproval", "Data is lost with PersistentVolumeClaim")["plan"]
    assert {(e["action"], e["name"], e.get("uid")) for e in plan["objects"]} == {
        ("Delete", "data", uid),
        ("Delete", "child", None),
        ("Delete", "theirs", None),
        ("Retain", "inner", None),
    }
    api.annotate(COMPONENT, "app", {"holdfast.dev/approve": str(plan["revision"])})
    app.wait("Ready")
    assert api.names(CLAIM) == ["inner", "old"] and is_left_behind(api, CLAIM, "inner")


def test_a_deletion_leaves_data_for_a_later_component(api, app, start, holdfast):
    service = start()
    hooked = claim("hooked", {"helm.sh/hook": "pre-install"})
    plain = manifest(SECRET, "plain", stringData={"user": "admin"})
    files = chart({"db.yaml": PASSWORD, **files_of(claim(), hooked, plain, stateful_set(), A)})
    app.deploy(files=files)
    uids = [bind(api, "hooked"), bind(api), bound_claim(api, "data-db-0")]
    wait_all_ready(app)
    first = password(api)
    app.edit(suspend=True)
    app.remove()
    assert api.names(SECRET) == ["db"] and is_left_behind(api, SECRET, "db")
    assert api.names(CONFIG_MAP) == api.names(STATEFUL_SET) == []
    assert all(is_left_behind(api, CLAIM, name) for name in ("hooked", "data", "data-db-0"))
    api.wait_event("data", "Retained", "left behind")
    eventually(lambda: service.metric("holdfast_left_behind_claims") == 3, "they are counted")
    assert "has left behind PersistentVolumeClaim" in holdfast("status")[1]
    assert f"Secret {api.namespace}/db; to delete that" in holdfast("doctor")[1]

    app.create()
    wait_all_ready(app)
    assert [api.uid(CLAIM, name) for name in ("hooked", "data", "data-db-0")] == uids
    assert password(api) == first
    assert "left behind" not in holdfast("doctor")[1]

    app.remove()
    assert holdfast("prune", "app", "--yes")[0] == 0
    assert api.names(CLAIM) == api.names(SECRET) == []


def test_delete_shows_and_deletes_data_through_nested_components(api, app, start, holdfast):
    start()
    app.publish(claim("deep"), stateful_set(), name="leaf")
    app.publish(child("leaf"), name="branch")
    app.deploy(child("branch"), claim(), A)
    bind(api), bind(api, "deep"), bound_claim(api, "data-db-0"), bound_claim(api, "foreign")
    wait_all_ready(app)

    def actions(*flags):
        _, out, _ = holdfast("delete", "app", "-o", "json", *flags)
        rows = json.loads(out)["objects"]
        return {row["name"]: row["action"] for row in rows if row["kind"] == CLAIM.kind}

    assert actions() == dict.fromkeys(("data", "deep", "data-db-0"), "retain")
    assert api.get(COMPONENT, "leaf")
    assert actions("--data", "--yes") == dict.fromkeys(("data", "deep", "data-db-0"), "delete")
    assert (api.names(CLAIM), api.names(COMPONENT)) == (["foreign"], [])


def test_the_claims_of_a_stateful_set_are_used_by_it_and_outlive_it(api, app, start):
    start()
    app.deploy(stateful_set(), claim("data-db-0"), dataPolicy="Delete")
    bind(api, "data-db-0")
    wait_all_ready(app)
    assert "data-db-0 for StatefulSet db" in message_of(app.update(stateful_set()))
    app.edit(dataPolicy="Retain")
    bound_claim(api, "data-db-1")
    assert "data-db-1 (it is data)" in message_of(app.update(A))
    assert "data-db-1" not in message_of(app.update(stateful_set()))
    assert api.names(CLAIM) == ["data-db-0", "data-db-1"]


def test_a_namespace_stays_while_it_holds_what_others_put_there(plane, api, app, start):
    inner = Api(plane, f"{api.namespace}-inner")
    start()
    app.deploy(manifest(NAMESPACE, inner.namespace), A)
    app.wait("Ready")
    inner.create(CONFIG_MAP, "kube-root-ca.crt")
    inner.create(SECRET, "by-hand")
    assert f"it would take along Secret {inner.namespace}/by-hand)" in message_of(app.update(A))
    assert not api.terminating(NAMESPACE, inner.namespace)
    inner.delete(SECRET, "by-hand")
    app.pass_once()
    assert api.terminating(NAMESPACE, inner.namespace)


@pytest.mark.parametrize("deleting", [False, True])
def test_the_owners_of_a_claim_stay_with_their_crd(api, app, start, holdfast, deleting):
    database = Kind(f"{api.namespace}.example.com/v1", "dbs", "Db")
    start()
    app.deploy(crd_of(database), manifest(database, "main"), manifest(database, "empty"), A)
    app.wait("Ready")
    owner = {"ownerReferences": [{**reference(api, database, "main")}]}
    bound_claim(api, owner=api.create(CONFIG_MAP, "between", metadata=owner))
    app.remove() if deleting else app.update(A)
    assert api.names(database) == ["main"] and not api.terminating(CRD, database.crd_name)
    status, *said = holdfast("prune", "app", "--yes")
    assert status == 0, said
    api.wait_gone(CRD, database.crd_name)


def reference(api, kind, name):
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "name": name,
        "uid": api.uid(kind, name),
    }


def test_the_setting_names_more_kinds_of_data(api, app, start):
    bucket = Kind(f"{api.namespace}.example.com/v1", "buckets", "Bucket")
    install_kind(api, bucket)
    start(config={"dataKinds": [{"group": f"{api.namespace}.example.com", "kind": "Bucket"}]})
    app.deploy(manifest(bucket, "photos"), A)
    app.wait("Ready")
    assert "photos (it is data)" in message_of(app.update(A))


def test_neither_a_recreation_nor_a_hooks_cleanup_deletes_data(api, app, start):
    hooked = claim(
        "hooked", {"helm.sh/hook": "post-install", "helm.sh/hook-delete-policy": "hook-succeeded"}
    )
    # Nothing waits for such a hook, so it has to have its volume from the start.
    hooked["spec"] = hooked["spec"] | {"volumeName": f"{api.namespace}-hooked"}
    start()
    app.deploy(files=chart(files_of(claim(), hooked)), updatePolicy="Recreate")
    uids = [bind(api), bind(api, "hooked")]
    app.wait("Ready", "hooked (it is data)")
    labelled = claim(metadata={"labels": {"new": "label"}})
    app.update(files=chart(files_of(labelled, hooked)))
    assert api.get(CLAIM, "data")["metadata"]["labels"]["new"] == "label"
    app.publish(
        files=chart(files_of({**claim(), "spec": {**claim()["spec"], "volumeMode": "Block"}}))
    )
    app.wait("Error", "if its delete policy is delete as well")
    assert [api.uid(CLAIM, name) for name in ("data", "hooked")] == uids


def test_a_rollback_keeps_the_password_of_the_claim_that_it_spares(api, app, start):
    start()
    app.deploy(A, rollbackPolicy="OnFailure")
    app.wait("Ready")
    app.publish(files={"db.yaml": PASSWORD, **files_of(A, claim(), job("fails"))})
    bind(api)
    first = eventually(lambda: api.get(SECRET, "db") and password(api), "it has a password")
    app.time_out(2)
    app.wait("Error/RolledBack", "it has a generated value for PersistentVolumeClaim")
    app.update(files={"db.yaml": PASSWORD, **files_of(A, claim())})
    assert password(api) == first


def test_a_lookup_finds_the_password_that_a_wrong_chart_took_out_of_its_secret(api, app, start):
    looked_up = """
{{- $found := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {KEY: "{{ $found.KEY | default (randAlphaNum 20 | b64enc) }}"}
"""
    right, wrong = (chart({"db.yaml": looked_up.replace("KEY", e)}) for e in ("password", "token"))
    start()
    app.deploy(files=right)
    app.wait("Ready")
    first = api.get(SECRET, "db")["data"]
    app.update(files=wrong)
    assert list(api.get(SECRET, "db")["data"]) == ["token"]
    app.update(files=right)
    assert api.get(SECRET, "db")["data"] == first


@pytest.mark.parametrize("rolled_back", [False, True])
def test_no_install_hook_runs_on_the_way_back_from_a_wrong_chart(api, app, start, rolled_back):
    many = [config_map(f"c{number}") for number in range(6)]
    right = chart(files_of(*many, hook("install", "pre-install")))
    start()
    app.deploy(files=right)
    wait_all_ready(app)
    api.request("DELETE", api.path(JOB, "install"), {"propagationPolicy": "Background"})
    app.publish(files=chart(files_of(A)))
    app.wait("Pending/PruneHeld")
    if rolled_back:
        api.annotate(COMPONENT, "app", {"holdfast.dev/confirm-prune": "2"})
        app.wait("Ready")
        api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": "1"})
        app.wait("Ready/RolledBack")
    revision = app.publish(files=right)
    api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": None})
    app.wait("Ready/Ready", lastAppliedRevision=revision)
    assert api.names(JOB) == []


def test_a_wrong_path_is_held_by_default_but_everyday_work_is_not(api, app, start):
    many = [config_map(f"c{number}") for number in range(12)]
    start()
    app.deploy(*many)
    app.wait("Ready")
    app.publish(many[0])
    app.wait("Pending/PruneHeld", "pruning 11 of 12 objects is over the limit of 50%")
    assert len(api.names(CONFIG_MAP)) == 12
    app.update(*many[:6])
    app.update(many[0])
    assert api.names(CONFIG_MAP) == ["c0"]


def test_the_keep_markers_of_other_tools_hold(api, app, start):
    flux, argo = "kustomize.toolkit.fluxcd.io/prune", "argocd.argoproj.io/sync-options"
    marked = [
        config_map("helm", options={"helm.sh/resource-policy": "keep"}),
        config_map("flux", options={flux: "disabled"}),
        config_map("label", metadata={"labels": {flux: "disabled"}}),
        config_map("argo", options={argo: "Prune=false,Delete=false"}),
    ]
    start()
    app.deploy(*marked, config_map("by-hand"), A)
    app.wait("Ready")
    api.patch(
        CONFIG_MAP, "by-hand", {"metadata": {"labels": {flux: "disabled"}}}, manager="kubectl-label"
    )
    app.pass_once()
    app.update(*marked[2:], A)
    api.wait_event("helm", "Orphaned", "left in place, since it has helm.sh/resource-policy")
    app.remove()
    assert api.names(CONFIG_MAP) == ["argo", "by-hand", "flux", "helm", "label"]


@pytest.mark.parametrize("given", [{"data": {"password": ""}}, {}])
@pytest.mark.parametrize("filled_first", [False, True])
def test_a_filled_placeholder_stays(api, app, start, given, filled_first):
    def fill():
        api.patch(SECRET, "db", {"stringData": {"password": "mine"}}, manager="kubectl-patch")

    start()
    if filled_first:
        body = manifest(SECRET, "db", **given)
        api.request("POST", f"{api.path(SECRET)}?fieldManager=kubectl-client-side-apply", body)
        fill()
    app.deploy(manifest(SECRET, "db", **given))
    app.wait("Ready")
    if not filled_first:
        fill()
    app.pass_once()
    app.update(manifest(SECRET, "db", {f"{P}/apply-order": 1}, **given))
    assert password(api) == "mine"
    app.update(manifest(SECRET, "db", stringData={"password": "theirs"}))
    assert password(api) == "theirs"


@pytest.mark.parametrize("deleting", [True, False])
def test_an_operator_stays_for_the_finalizer_of_its_retained_instance(
    api, app, start, holdfast, deleting
):
    database = Kind(f"{api.namespace}.example.com/v1", "databases", "Database")
    start()
    app.deploy(crd_of(database), manifest(database, "main"), deployment("operator"), A)
    wait_all_ready(app)
    api.set_finalizers(database, "main", ["example.com/operator"])
    bound_claim(api, owner=api.get(database, "main"))
    app.remove() if deleting else app.update(A)
    assert api.names(DEPLOYMENT) == ["operator"]

    assert holdfast("prune", "app", "--yes", "--timeout=1s")[0] == 1
    eventually(lambda: api.terminating(database, "main"), "its deletion has begun")
    assert api.names(DEPLOYMENT) == ["operator"]
    api.set_finalizers(database, "main", [])
    if deleting:
        assert holdfast("prune", "app", "--yes")[0] == 0
    api.wait_gone(DEPLOYMENT, "operator")
    api.wait_gone(CRD, database.crd_name)


@pytest.mark.parametrize(
    ("options", "spec", "flags"),
    [({}, {"dataPolicy": "Delete"}, ()), ({"helm.sh/resource-policy": "keep"}, {}, ("--data",))],
)
def test_a_parents_namespace_takes_along_no_claim_that_its_child_keeps(
    plane, api, app, start, holdfast, options, spec, flags
):
    inner = Api(plane, f"{api.namespace}-inner")
    start(config={"namespace": ""})
    app.publish(claim("data", options), name="child")
    nested = child("child", namespace=inner.namespace)
    app.deploy(manifest(NAMESPACE, inner.namespace), nested, **spec)
    bind(inner)
    app.wait("Ready")
    assert holdfast("delete", "app", "--yes", *flags)[0] == 0
    assert not api.terminating(NAMESPACE, inner.namespace) and inner.names(CLAIM) == ["data"]


def test_a_component_does_not_wait_for_its_own_namespace_to_go(api, app, start):
    start()
    app.deploy(manifest(NAMESPACE, api.namespace), A)
    app.wait("Ready")
    api.delete(NAMESPACE, api.namespace)
    app.remove()
    assert api.names(CONFIG_MAP) == []
