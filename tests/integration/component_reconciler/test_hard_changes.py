"""Changes that kubectl or helm can make, but a server-side apply alone cannot."""

import copy

import yaml

from tests.support.api import CONFIG_MAP, DEPLOYMENT, SERVICE, Kind
from tests.support.crds import install_kind
from tests.support.deployed import JOB, POD, config_map, deployment, job, manifest
from tests.support.waiting import eventually

STATEFUL_SET = Kind("apps/v1", "statefulsets", "StatefulSet")
CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
CLASS = Kind("storage.k8s.io/v1", "storageclasses", "StorageClass", False)
AUTOSCALER = Kind("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1",
    "validatingwebhookconfigurations",
    "ValidatingWebhookConfiguration",
    False,
)
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def workload(kind=DEPLOYMENT, name="web", options=None, **spec):
    given = deployment(name)["spec"] | spec
    return manifest(kind, name, options, spec={k: v for k, v in given.items() if v is not None})


def container(obj):
    return obj["spec"]["template"]["spec"]["containers"][0]


def version(name, storage, **properties):
    spec = {"type": "object", "properties": properties}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {"name": name, "served": True, "storage": storage, "schema": schema}


def test_a_default_of_the_old_choice_does_not_block_the_new_one(api, app, start, holdfast):
    rolling = {"type": "RollingUpdate"}
    service = start()
    app.deploy(workload(), workload(STATEFUL_SET, "db"))
    app.wait("Processing", "waiting for")
    uid = api.uid(DEPLOYMENT, "web")
    service.kill()
    app.publish(
        workload(strategy={"type": "Recreate"}),
        workload(STATEFUL_SET, "db", updateStrategy={"type": "OnDelete"}),
    )
    assert holdfast("diff", "app")[0] == 1
    start()
    app.wait("Processing", "waiting for", revision=2)
    found = api.get(DEPLOYMENT, "web")
    assert (found["metadata"]["uid"], found["spec"]["strategy"]) == (uid, {"type": "Recreate"})
    assert api.get(STATEFUL_SET, "db")["spec"]["updateStrategy"] == {"type": "OnDelete"}
    app.publish(workload(strategy=rolling), workload(STATEFUL_SET, "db", serviceName="other"))
    message = app.wait("Error", "The manifest changes spec.serviceName")["conditions"][0]["message"]
    assert "the update policy recreate" in message
    assert api.get(DEPLOYMENT, "web")["spec"]["strategy"]["type"] == "RollingUpdate"


def test_nulls_emptied_objects_and_a_new_version_of_a_custom_resource(api, app, start):
    old, new = (Kind(f"{api.namespace}.example.com/{v}", "things", "Thing") for v in ("v1", "v2"))
    shared = {
        "size": {"type": "integer"},
        "options": {"type": "object"},
        "backup": {"type": "object", "properties": {"verify": {"type": "boolean"}}},
        "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    }
    mode = {"type": "string", "default": "safe"}
    install_kind(
        api, old, [version("v1", False, **shared), version("v2", True, **shared, mode=mode)]
    )
    given = {"size": 1, "options": None, "values": {"a": None, "b": 1}, "backup": {"verify": True}}
    start()
    app.deploy(manifest(old, "t", spec=given))
    app.wait("Ready")
    uid = api.uid(old, "t")
    assert api.get(old, "t")["spec"] == {k: v for k, v in given.items() if k != "options"}
    app.update(manifest(new, "t", spec={"size": 2, "backup": {"verify": True}}))
    app.update(manifest(new, "t", spec={"size": 2, "backup": {}}))
    assert api.get(new, "t")["spec"] == {"size": 2, "backup": {}, "mode": "safe"}
    assert api.uid(new, "t") == uid and not api.events("app", "DriftCorrected")


def test_replace_takes_duplicates_and_keeps_what_others_stamped(api, app, start):
    stamp, restart = "reloader.example.com/at", "kubectl.kubernetes.io/restartedAt"

    def web(last):
        ignored = {"holdfast.dev/ignore-fields": f"spec.template.metadata.annotations['{stamp}']"}
        obj = workload(options=ignored)
        container(obj)["env"] = [{"name": "MODE", "value": each} for each in ("default", last)]
        return obj

    start()
    app.deploy(web("first"))
    app.wait("Error", "use the update policy replace")
    app.edit(updatePolicy="Replace")
    app.wait("Processing", "waiting for")
    stamps = {stamp: "1", restart: "2026-01-01T00:00:00Z"}
    api.patch(DEPLOYMENT, "web", {"spec": {"template": {"metadata": {"annotations": stamps}}}})
    app.publish(web("second"))
    eventually(lambda: container(api.get(DEPLOYMENT, "web"))["env"][-1]["value"] == "second")
    assert api.get(DEPLOYMENT, "web")["spec"]["template"]["metadata"]["annotations"] == stamps


def test_giving_up_replicas_resets_them_only_without_an_autoscaler(api, app, start):
    def scaler(name):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        return manifest(AUTOSCALER, name, spec={"scaleTargetRef": target, "maxReplicas": 9})

    def counts():
        return {e["metadata"]["name"]: e["spec"]["replicas"] for e in api.list(DEPLOYMENT)}

    names = {"own": {}, "foreign": {}, "put": {"update-policy": "replace"}, "none": {}}
    start()
    app.deploy(*(workload(name=k, options=v, replicas=3) for k, v in names.items()))
    app.wait("Processing", "waiting for")
    api.create(AUTOSCALER, "foreign", scaler("foreign")["spec"])
    given_up = [workload(name=k, options=v, replicas=None) for k, v in names.items()]
    app.publish(*given_up, scaler("own"), scaler("put"))
    app.wait("Processing", "waiting for", revision=2)
    assert counts() == {"own": 3, "foreign": 3, "put": 3, "none": 1}
    api.patch(DEPLOYMENT, "own", {"spec": {"replicas": 5}}, "scale", manager="autoscaler")
    app.pass_once()
    assert counts()["own"] == 5


def test_what_kubectl_applied_is_taken_over(plane, api, app, start):
    claim = manifest(CLAIM, "data", spec=SIZE)
    maps = [manifest(CONFIG_MAP, each, data={"keep": "1", "debug": "on"}) for each in "ab"]
    bound = copy.deepcopy(claim)
    bound["spec"]["volumeName"] = "disk-1"
    for objects, flags in (([bound, maps[0]], []), ([maps[1]], ["--server-side"])):
        plane.kubectl(
            "apply", "-n", api.namespace, *flags, "-f", "-", stdin=yaml.safe_dump_all(objects)
        )
    api.patch(CLAIM, "data", {"status": {"phase": "Bound"}}, "status")
    api.patch(CONFIG_MAP, "a", {"data": {"injected": "x"}}, manager="injector")
    uid = api.uid(CLAIM, "data")
    start()
    app.deploy(claim, name="claim")
    app.deploy(*maps, updatePolicy="SsaMerge")
    app.wait("Ready", name="claim")
    found = api.get(CLAIM, "data")
    assert (found["metadata"]["uid"], found["spec"]["volumeName"]) == (uid, "disk-1")
    assert app.pass_once("claim")["state"] == app.wait("Ready")["state"]
    app.update(*(manifest(CONFIG_MAP, each, data={"keep": "1"}) for each in "ab"))
    assert [api.get(CONFIG_MAP, e)["data"] for e in "ab"] == [
        {"keep": "1", "injected": "x"},
        {"keep": "1"},
    ]


def test_a_webhook_waits_for_its_backends_pods(api, app, start, workloads, proxy):
    webhook = {
        "name": "deny.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "absent", "namespace": api.namespace}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        "rules": [
            {
                "apiGroups": ["", "apps"],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["deployments", "pods"],
            }
        ],
    }
    pods = []
    proxy.inject("PATCH .*/validatingwebhook", before=lambda: pods.append(len(api.names(POD))))
    start(via=proxy)
    app.deploy(manifest(WEBHOOKS, api.namespace, webhooks=[webhook]), deployment("backend"))
    app.wait("Ready")
    app.remove()
    assert pods == [1]


def test_a_renamed_object_names_its_old_self_as_the_holder(api, app, start):
    start()
    app.deploy(manifest(SERVICE, "front", spec={"type": "NodePort", "ports": [{"port": 80}]}))
    app.wait("Ready")
    ports = api.get(SERVICE, "front")["spec"]["ports"]
    app.publish(manifest(SERVICE, "entry", spec={"type": "NodePort", "ports": ports}))
    app.wait("Error", f"Service {api.namespace}/front is pruned only afterwards")
    api.delete(SERVICE, "front")
    app.wait("Ready")


def test_a_claim_that_waits_for_a_consumer_holds_no_wave(api, app, start):
    def claim(name, binding):
        api.create(CLASS, f"{api.namespace}-{name}", provisioner="a.b/c", volumeBindingMode=binding)
        spec = SIZE | {"storageClassName": f"{api.namespace}-{name}"}
        return manifest(CLAIM, name, {"apply-order": -1}, spec=spec)

    web = deployment("web")
    volume = {"name": "v", "persistentVolumeClaim": {"claimName": "late"}}
    web["spec"]["template"]["spec"]["volumes"] = [volume]
    start()
    late, unused = (claim(each, "WaitForFirstConsumer") for each in ("late", "unused"))
    app.deploy(claim("now", "Immediate"), late, unused, web)
    app.wait("Processing", "now: it is not bound")
    assert api.names(DEPLOYMENT) == []
    api.patch(CLAIM, "now", {"status": {"phase": "Bound"}}, "status")
    app.report_ready()
    assert "late: it is bound once" in app.pass_once()["conditions"][0]["message"]
    assert app.status()["state"] == "Processing"
    api.patch(CLAIM, "late", {"status": {"phase": "Bound"}}, "status")
    app.wait("Ready", "unused: it is bound once a Pod uses it")


def test_what_rests_by_its_spec_is_ready_and_what_failed_is_reported(api, app, start, workloads):
    named = job("named")
    named["metadata"]["generateName"] = "named-"
    resting = [job("later", suspend=True), workload(paused=True), named]
    start()
    app.deploy(*resting, timeout="1h")
    message = app.wait("Ready", "it is suspended")["conditions"][0]["message"]
    assert "it is paused" in message and api.names(JOB) == ["later", "named"]
    app.publish(*resting, job("bad", "failing"), config_map("beside"))
    status = app.wait("Error/Failed", f"Job {api.namespace}/bad")
    assert "processingSince" in status and app.value("beside")
    app.turn_clock_forward(hours=2)
    app.wait("Error/Timeout", "bad")
    app.update(*resting, job("good"))


def test_an_object_moves_to_a_component_that_asks_for_it_with_its_uid(api, app, start, holdfast):
    service = start()
    app.deploy(config_map("moving"), config_map("with-deletion"), config_map("a"))
    app.wait("Ready")
    uids = {name: api.uid(CONFIG_MAP, name) for name in ("moving", "with-deletion")}
    for name in uids:
        app.deploy(config_map(name, "2"), name=name)
        app.wait("Error", "belongs to", name=name)
    service.kill()
    app.publish(config_map("with-deletion"), config_map("a"))
    assert f"handed over to Component {api.namespace}/moving" in holdfast("diff", "app")[1]
    start()
    app.wait("Ready", revision=2)
    app.remove()
    for name, uid in uids.items():
        assert len(app.wait("Ready", name=name)["conditions"]) == 3
        assert (api.uid(CONFIG_MAP, name), app.value(name)) == (uid, "2")
        app.remove(name)
    assert api.names(CONFIG_MAP) == []


def test_a_default_makes_way_but_another_managers_field_does_not(api, app, start):
    def web(cpu, **source):
        made = workload()
        container(made)["resources"] = {"limits": {"cpu": cpu}}
        made["spec"]["template"]["spec"]["volumes"] = [{"name": "v", **source}]
        return made

    def pod():
        return api.get(DEPLOYMENT, "web")["spec"]["template"]["spec"]

    start()
    app.deploy(web("2"))
    app.wait("Processing", "waiting for")
    app.publish(web("2", configMap={"name": "c"}))
    eventually(lambda: pod()["volumes"][0].keys() == {"name", "configMap"})
    path = "/spec/template/spec/containers/0/resources/requests"
    add = [{"op": "add", "path": path, "value": {"cpu": "1"}}]
    url = api.path(DEPLOYMENT, "web") + "?fieldManager=rightsizer"
    api.request("PATCH", url, add, "application/json-patch+json")
    app.publish(web("500m", configMap={"name": "c"}))
    app.wait("Error", "since rightsizer has set it")
    assert pod()["containers"][0]["resources"]["requests"] == {"cpu": "1"}
