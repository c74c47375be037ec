from datetime import UTC, datetime

import pytest

from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Kind
from tests.support.crds import crd_version, install_kind
from tests.support.deployed import COMPONENT, P, config_map, crd_of, deployment, manifest
from tests.support.launcher import wait_metric
from tests.support.waiting import eventually


def test_a_component_is_applied_in_upstreams_formats_and_deleted_again(api, app, start):
    service = start()
    app.deploy(config_map("a"), manifest(SECRET, "s", stringData={"k": "v"}), deployment("web"))
    app.wait("Processing/Processing", f"Deployment {api.namespace}/web")
    app.report_ready()
    status = app.wait("Ready/Ready", revision=1, lastAppliedRevision="generation:1")
    assert status["conditions"][0]["status"] == "True" and "processingSince" not in status
    assert {(e["kind"], e["phase"], e["updatePolicy"]) for e in status["inventory"]} == {
        (kind, "Ready", "SsaOverride") for kind in ("ConfigMap", "Secret", "Deployment")
    }
    metadata = api.get(CONFIG_MAP, "a")["metadata"]
    assert metadata["labels"] == {f"{P}/owner-id": app.owner()[1]}
    assert metadata["annotations"][f"{P}/owner-id"] == app.owner()[0]
    assert [(e["manager"], e["operation"]) for e in metadata["managedFields"]] == [(P, "Apply")]
    assert api.get(SECRET, "s")["data"] == {"k": "dg=="}
    assert api.finalizers(COMPONENT, "app") == [P]
    api.wait_event("app", "Ready")
    wait_metric(service, "holdfast_components", 1, state="Ready")
    assert service.metric("holdfast_component_time_to_ready_seconds_count") == 1
    assert service.metric("holdfast_renders_total") > 0
    assert service.metric("holdfast_program_runs_total") == 0
    app.remove()
    assert api.names(CONFIG_MAP) == api.names(SECRET) == api.names(DEPLOYMENT) == []


def test_the_inventory_is_stored_before_the_first_write(api, app, start, proxy):
    stored = []
    proxy.inject("PATCH .*/configmaps/", before=lambda: stored.append(app.status()["inventory"]))
    start(via=proxy)
    app.deploy(config_map("a"), config_map("b"))
    app.wait("Ready")
    assert sorted(each["name"] for each in stored[0]) == ["a", "b"]


def test_a_pass_with_nothing_to_change_writes_to_no_dependent(api, app, start, proxy):
    resources = {"limits": {"cpu": "1000m"}}  # which the API server stores as "1"
    web = deployment("web")
    web["spec"]["template"]["spec"]["containers"][0] |= {"resources": resources, "env": []}
    first = start()
    app.deploy(config_map("a"), manifest(SECRET, "s", stringData={"k": "v"}), web)
    app.report_ready()
    app.wait("Ready")
    app.pass_once()  # by now the copy of the Ready status is saved too
    first.kill()
    start(via=proxy)
    assert app.pass_once()["revision"] == 1
    assert {each.url.split("?")[0].rsplit("/", 2)[1] for each in proxy.writes()} == {"app"}


def test_objects_of_a_wave_are_written_in_parallel(app, start, proxy):
    proxy.inject("PATCH .*/configmaps/", hang=True)
    start(via=proxy)
    app.deploy(*(config_map(name) for name in "abc"))
    eventually(lambda: len(proxy.seen("PATCH .*/configmaps/")) == 3, "three writes are under way")


def test_waves_wait_for_each_other_and_purges_stay_purged(api, app, start):
    start()
    app.deploy(
        config_map("scratch", options={"purge-order": 0}),
        deployment("web"),
        config_map("late", options={"apply-order": 1}),
    )
    app.wait("Processing", "Deployment")
    assert api.names(CONFIG_MAP) == ["scratch"]
    app.report_ready()
    app.wait("Ready")
    phases = {each["name"]: each["phase"] for each in app.pass_once()["inventory"]}
    assert phases["scratch"] == "Completed" and api.names(CONFIG_MAP) == ["late"]


def test_delete_waves_wait_for_each_other(api, app, start):
    start()
    app.deploy(config_map("first"), config_map("last", options={"delete-order": 1}))
    app.wait("Ready")
    api.set_finalizers(CONFIG_MAP, "first", ["example.com/hold"])
    api.delete(COMPONENT, "app")
    app.wait("Deleting/DeletionProcessing", "held by example.com/hold")
    assert not api.terminating(CONFIG_MAP, "last")
    api.set_finalizers(CONFIG_MAP, "first", [])
    api.wait_gone(COMPONENT, "app")
    assert api.names(CONFIG_MAP) == []


def test_a_crd_comes_before_its_instances_and_hints_decide_readiness(api, app, start):
    widget = Kind(f"{api.namespace}.example.com/v1", "widgets", "Widget")
    hint = {"status-hint": "has-observed-generation,conditions=Warm"}
    start()
    app.deploy(manifest(widget, "w", hint), crd_of(widget))
    app.wait("Processing", "has not seen generation 1")
    api.patch(widget, "w", {"status": {"observedGeneration": 1}}, "status")
    app.wait("Processing", "no Warm condition")
    api.patch(
        widget, "w", {"status": {"conditions": [{"type": "Warm", "status": "True"}]}}, "status"
    )
    app.wait("Ready")
    assert api.finalizers(CRD, widget.crd_name) == [P]
    app.remove()
    assert api.get(CRD, widget.crd_name) is None


def test_adoption_policies(api, app, start):
    api.create(CONFIG_MAP, "a", data={"v": "theirs"})
    uid = api.uid(CONFIG_MAP, "a")
    start()
    app.deploy(config_map("a", "mine"), config_map("other"), adoptionPolicy="Never")
    app.wait("Error", "exists already, and its adoption policy is Never")
    assert api.names(CONFIG_MAP) == ["a"] and app.value("a") == "theirs"
    app.edit(adoptionPolicy="IfUnowned")
    app.wait("Ready")
    app.deploy(config_map("a", "rival"), name="rival")
    app.wait("Error", f"belongs to Component {api.namespace}/app", name="rival")
    app.edit("rival", adoptionPolicy="Always")
    app.wait("Ready", name="rival")
    app.wait("Error", f"belongs to Component {api.namespace}/rival")
    app.remove()
    assert (app.value("a"), api.uid(CONFIG_MAP, "a")) == ("rival", uid)


def test_an_object_that_appears_just_before_the_write_is_not_overwritten(api, app, start, proxy):
    def appear():
        api.create(CONFIG_MAP, "a", data={"v": "theirs"})

    proxy.inject("PATCH .*/configmaps/a", times=1, before=appear)
    start(via=proxy)
    app.deploy(config_map("a", "mine"), adoptionPolicy="Never")
    app.wait("Error", "exists already")
    app.remove()
    assert app.value("a") == "theirs"


@pytest.mark.parametrize(
    ("policy", "same_object", "kept"),
    [
        ("SsaMerge", True, {"kubectl", "other"}),
        ("SsaOverride", True, {"other"}),
        ("Replace", True, set()),
        ("Recreate", False, set()),
    ],
)
def test_update_policies(api, app, start, policy, same_object, kept):
    start()
    app.deploy(config_map("a"), updatePolicy=policy)
    app.wait("Ready")
    uid = api.uid(CONFIG_MAP, "a")
    for manager in ("kubectl", "other"):
        api.patch(CONFIG_MAP, "a", {"data": {manager: "x"}}, manager=manager)
    app.update(config_map("a", "2"))
    assert api.get(CONFIG_MAP, "a")["data"] == {"v": "2", **dict.fromkeys(kept, "x")}
    assert (api.uid(CONFIG_MAP, "a") == uid) is same_object


def test_reconcile_policies(api, app, start):
    def objects(value):
        each_time = {
            "reconcile-policy": "on-object-or-component-change",
            "update-policy": "recreate",
        }
        return (
            config_map("once", value, {"reconcile-policy": "once"}),
            config_map("each", "1", each_time),
            config_map("steady", "1", {"update-policy": "recreate"}),
        )

    start()
    app.deploy(*objects("1"))
    app.wait("Ready")
    uids = {name: api.uid(CONFIG_MAP, name) for name in ("each", "steady")}
    app.update(*objects("2"))
    assert app.value("once") == "1"
    assert [name for name in uids if api.uid(CONFIG_MAP, name) != uids[name]] == ["each"]


def test_missing_namespace_policies(api, app, start):
    target = f"{api.namespace}-new"
    start()
    app.deploy(config_map("a"), namespace=target, missingNamespacesPolicy="DoNotCreate")
    app.wait("Error", f'namespaces "{target}" not found')
    app.edit(missingNamespacesPolicy="Create")
    assert [each["namespace"] for each in app.wait("Ready")["inventory"]] == [target]
    app.remove()
    assert not api.terminating(NAMESPACE, target)


def test_suspend_stops_applying_but_not_deletion(api, app, start):
    start()
    app.deploy(config_map("a"))
    app.wait("Ready")
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    app.publish(config_map("a", "2"))
    app.pass_once()
    assert app.value("a") == "1"
    app.remove()
    assert api.names(CONFIG_MAP) == []


def test_an_unchanged_object_is_written_again_after_the_reapply_interval(app, start, proxy):
    start(via=proxy)
    app.deploy(
        config_map("a"), config_map("b", options={"reapply-interval": "1h"}), reapplyInterval="1s"
    )
    eventually(lambda: len(proxy.seen("PATCH .*/configmaps/a")) >= 3, "a is applied three times")
    assert len(proxy.seen("PATCH .*/configmaps/b")) == 1


def test_bad_manifests_are_named_and_nothing_is_applied(api, app, start):
    unknown = Kind(f"{api.namespace}.example.com/v1", "gadgets", "Gadget")
    start()
    app.create()
    for bad, complaint in [
        (config_map("a"), "is already in all.yaml:1"),
        (config_map("b", metadata={"labels": {"count": 1}}), "the value of count is not text"),
        (config_map("b", options={"update-policy": "often"}), "update-policy is 'often'"),
        (config_map("b", options={"apply-order": 40000}), "from -32768 to 32767"),
        (config_map("b", metadata={"generateName": "b-", "name": ""}), "generateName"),
        (config_map("../b"), "not a valid name"),
        (manifest(unknown, "b"), "the cluster serves no Gadget"),
    ]:
        app.publish(config_map("a"), bad)
        assert "all.yaml:" in app.wait("Error", complaint)["conditions"][0]["message"]
        assert api.names(CONFIG_MAP) == []
    install_kind(api, unknown)
    app.wait("Ready")


def test_an_immutable_field_is_explained_briefly(app, start):
    def job(image):
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": image}]}
        return manifest(Kind("batch/v1", "jobs", "Job"), "job", spec={"template": {"spec": pod}})

    start()
    app.deploy(job("1"))
    app.wait("Processing", "it has not completed")
    app.publish(job("2"))
    message = app.wait("Error", "the update policy recreate")["conditions"][0]["message"]
    assert "field is immutable" in message and len(message) < 1000


def test_an_object_outlives_the_api_version_that_it_was_applied_in(api, app, start):
    old, new = (Kind(f"{api.namespace}.example.com/{v}", "widgets", "Widget") for v in ("v1", "v2"))
    install_kind(api, old, [crd_version("v1", storage=False), crd_version("v2")])
    start()
    app.deploy(manifest(old, "w", spec={"a": 1}))
    app.wait("Ready")
    uid = api.uid(old, "w")
    api.patch(CRD, old.crd_name, {"spec": {"versions": [crd_version("v2")]}})
    app.update(manifest(new, "w", spec={"a": 2}))
    assert (api.uid(new, "w"), api.get(new, "w")["spec"]) == (uid, {"a": 2})


def test_a_later_pass_writes_no_status_for_its_timestamps_alone(api, app, start, proxy):
    start(via=proxy)
    app.deploy(config_map("a"))
    first = app.wait("Ready")
    written = len(proxy.seen("PUT .*/components/"))
    for turn in "12":
        eventually(lambda: f"{datetime.now(UTC):%FT%TZ}" > first["lastObservedAt"], "a new second")
        reads = len(proxy.seen("GET .*/configmaps/a"))
        api.patch(CONFIG_MAP, "a", {"metadata": {"labels": {"turn": turn}}})
        eventually(lambda reads=reads: len(proxy.seen("GET .*/configmaps/a")) > reads, "a pass")
    assert len(proxy.seen("PUT .*/components/")) == written
    assert app.pass_once()["conditions"] == first["conditions"]


def test_secrets_and_dependents_are_watched_as_metadata(app, start, proxy):
    start(via=proxy)
    app.deploy(manifest(SECRET, "s"))
    eventually(lambda: len(proxy.seen(r"GET .*/secrets\?.*watch=true")) >= 2, "both are watched")
    listings = proxy.seen(r"GET .*/secrets\?")
    assert all("as=PartialObjectMetadata" in each.headers["Accept"] for each in listings)


def test_any_text_reaches_the_cluster_unchanged(app, start):
    texts = {"plain": "é😀", "odd": "\x7f\x85\u2028\ufffe\x00/"}
    start()
    app.deploy(*(config_map(name, text) for name, text in texts.items()))
    app.wait("Ready")
    assert {name: app.value(name) for name in texts} == texts
