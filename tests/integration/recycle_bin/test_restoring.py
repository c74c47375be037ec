"""`holdfast restore` from the bin, with the real garbage collector and namespace controller."""

import itertools
import types

from holdfast_cli.local import renderer_variables
from tests.support.api import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    LEASE,
    NAMESPACE,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    Kind,
)
from tests.support.chart import Helm
from tests.support.crds import install_kind
from tests.support.data import CLAIM, PASSWORD, password, reference_to, stateful_set
from tests.support.deployed import JOB, Deployer, chart, config_map, files_of, job, manifest
from tests.support.hooks import hook
from tests.support.recycle_bin import KEEP_VOLUME
from tests.support.waiting import eventually

NODE_PORT = {"type": "NodePort", "ports": [{"port": 80}]}


def write_chart(folder, *objects):
    for name, text in chart(files_of(*objects)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def owners(api, kind, name):
    return [each["uid"] for each in api.get(kind, name)["metadata"].get("ownerReferences", ())]


def test_a_namespace_comes_back_with_a_helm_release_and_a_component(
    plane, api, bin_, workloads, launch, tmp_path
):
    bin_.start()
    helm, app, name = Helm(tmp_path, plane), Deployer(api), api.namespace
    objects = stateful_set(replicas=1), manifest(SERVICE, "web", spec=NODE_PORT), job("seed")
    settings = config_map("settings") | {"data": {"kept": "1", "dropped": "1"}}
    folder = write_chart(tmp_path / "shop", *objects[:2], settings)
    helm("install", "shop", folder, "--wait", namespace=name)
    for spec in (objects[2], job("running", "never-ready")):
        api.create(JOB, spec["metadata"]["name"], spec["spec"])
    api.patch(SERVICE_ACCOUNT, "default", {"imagePullSecrets": [{"name": "pull"}]})
    config = {"workDir": str(tmp_path / "work"), "upstreamLease": {"namespace": name}}
    launch("component-reconciler", config=config, env=renderer_variables())
    app.deploy(files=chart({"db.yaml": PASSWORD} | files_of(hook("init", "pre-install"))))
    app.wait("Ready")
    eventually(lambda: api.get(JOB, "seed")["status"].get("conditions"))
    eventually(lambda: KEEP_VOLUME in api.finalizers(CLAIM, "data-db-0"))

    def facts():
        volume = api.get(CLAIM, "data-db-0")["spec"]["volumeName"]
        pulls = api.get(SERVICE_ACCOUNT, "default")["imagePullSecrets"]
        return volume, pulls, api.get(SERVICE, "web")["spec"], password(api)

    before = facts()
    api.delete(NAMESPACE, name)
    status, out, errors = bin_.restore(f"namespace/{name}")
    assert status == 0 and "waiting until Namespace" in errors, (out, errors)
    assert f"PersistentVolumeClaim {name}/data-db-0 is bound to its old volume." in out
    assert len(bin_.listing()["deletions"]) == 1
    app.wait("Ready")
    assert facts() == before and not {"seed", "init"} & set(api.names(JOB))

    write_chart(folder, *objects[:2], settings | {"data": {"kept": "2"}})
    helm("upgrade", "shop", folder, "--wait", namespace=name)
    assert api.get(CONFIG_MAP, "settings")["data"] == {"kept": "2"}


def test_a_new_crd_comes_back_with_its_instances_and_what_they_own(
    api, bin_, controller_manager, proxy
):
    service = bin_.start(everywhere=True)
    bin_.wait_checkpoint()
    kind = Kind(f"{api.namespace}.example.com/v1", "dbs", "Db")
    install_kind(api, kind)
    eventually(lambda: kind.crd_name in str(bin_.home.list(LEASE)))
    controller_manager("garbagecollector")
    main = api.create(kind, "main", {"size": 3}, {"finalizers": ["example.com/operator"]})
    api.patch(kind, "main", {"status": {"id": "cloud-7"}}, "status")
    owned = {"ownerReferences": [reference_to(main) | {"controller": True}]}
    api.create(SECRET, "login", metadata=owned, stringData={"password": "made once"})
    api.delete(CRD, kind.crd_name)
    eventually(lambda: api.terminating(kind, "main"))
    api.patch(kind, "main", {"status": None}, "status")
    api.delete(SECRET, "login")
    api.patch(kind, "main", {"spec": None, "metadata": {"finalizers": None}})
    api.wait_gone(CRD, kind.crd_name)
    assert bin_.wait_recorded("db/main", along=2)["object"]["name"] == kind.crd_name

    status, out, _ = bin_.restore(f"crd/{kind.crd_name}", "--with-status", via=proxy)
    assert status == 0 and "Restored 3 objects." in out, out
    restored = api.get(kind, "main")
    assert (restored["spec"], restored["status"]) == ({"size": 3}, {"id": "cloud-7"})
    assert owners(api, SECRET, "login") == [restored["metadata"]["uid"]]
    created = [
        each.body["kind"] for each in proxy.seen("^POST .*fieldManager") if each.status == 201
    ]
    assert created == ["CustomResourceDefinition", "Secret", "Db"]
    assert service.metric("holdfast_bin_gaps_total") == 0
    api.set_finalizers(kind, "main", None)
    api.delete(CRD, kind.crd_name)


def test_a_restore_that_is_cut_off_after_any_write_goes_on(api, bin_, controller_manager, proxy):
    bin_.start()
    controller_manager("garbagecollector")
    top = api.create(CONFIG_MAP, "top")
    middle = api.create(SERVICE, "middle", NODE_PORT, {"ownerReferences": [reference_to(top)]})
    api.create(SECRET, "leaf", metadata={"ownerReferences": [reference_to(middle)]})
    api.delete(CONFIG_MAP, "top")
    bin_.wait_recorded("configmap/top", along=2)
    writes = "^(POST|PATCH) /api/v1/"
    for runs in itertools.count(1):
        faults = proxy.inject(writes, times=1, lose_reply=True), proxy.inject(writes, status=400)
        status, out, _ = bin_.restore("configmap/top", "--timeout=0s", via=proxy)
        for fault in faults:
            fault.lift()
        if status == 0:
            break
        assert "run this again" in out and runs < 12
    assert runs >= 6
    assert owners(api, SERVICE, "middle") == [api.uid(CONFIG_MAP, "top")]
    assert owners(api, SECRET, "leaf") == [api.uid(SERVICE, "middle")]
    assert api.get(SERVICE, "middle")["spec"] == middle["spec"]


def test_nothing_is_overwritten_and_what_differs_is_said(api, bin_):
    bin_.start()
    flux = {f"kustomize.toolkit.fluxcd.io/{key}": "apps" for key in ("name", "namespace")}
    old = api.create(SERVICE, "web", NODE_PORT, {"labels": flux})["spec"]
    gone = {"apiVersion": "apps/v1", "kind": DEPLOYMENT.kind, "name": "gone", "uid": "0"}
    api.create(SECRET, "owned", metadata={"ownerReferences": [gone]})
    api.create(CONFIG_MAP, "settings", data={"v": "old"})
    for kind in (SERVICE, SECRET, CONFIG_MAP):
        for name in api.names(kind):
            api.delete(kind, name)
    api.create(SERVICE, "usurper", old)
    api.create(CONFIG_MAP, "settings", data={"v": "new"})
    everything = "service/web", "secret/owned", "configmap/settings"
    status, _, errors = bin_.command("restore", *everything)
    assert status == 2 and "add --yes" in errors and api.names(SECRET) == []
    status, out, errors = bin_.restore(*everything)
    assert status == 0 and "Restored 2 objects." in out and "is left alone" in out
    assert f"the address {old['clusterIP']} and the node port" in out
    assert "its owner Deployment gone is gone" in out
    assert "Flux's Kustomization apps/apps, which will delete it again" in errors
    assert api.get(CONFIG_MAP, "settings")["data"] == {"v": "new"}


def test_bad_input_and_missing_rights_are_named(plane, api, bin_, holdfast, tmp_path):
    def complaint(*arguments, **options):
        status, out, errors = bin_.restore(*arguments, **options)
        assert status and "Restored" not in out
        return errors

    assert "has no recycle bin" in complaint("secret/db")
    bin_.start()
    api.create(SECRET, "db")
    api.delete(SECRET, "db")
    bin_.wait_recorded("secret/db")
    assert "name one object as KIND/NAME" in complaint("secret")
    assert "the nearest valid name is secret" in complaint("secert/db")
    assert f"add -n {api.namespace}" in complaint("secret/db", limited=False)

    def user(name, *verbs):
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}
        token = api.token_with(name, [rule])
        return types.SimpleNamespace(
            kubeconfig=plane.write_kubeconfig(tmp_path / name, token=token)
        )

    assert "the right to list Secrets" in complaint("secret/db", via=user("getter", "get"))
    assert "you may not create, patch on secrets" in complaint(
        "secret/db", via=user("reader", "get", "list")
    )
    assert holdfast("restore", "secret/db", "--yes")[0] == 0


def test_a_namespace_has_its_contents_if_the_start_of_its_deletion_was_missed(
    api, bin_, workloads, proxy
):
    watch = r"/namespaces\?.*watch"
    api.create(CONFIG_MAP, "quick")
    api.create(CONFIG_MAP, "slow", metadata={"finalizers": ["example.com/hold"]})
    expired = proxy.inject(watch, status=410)
    bin_.start(via=proxy)
    api.delete(NAMESPACE, api.namespace)
    bin_.wait_recorded("configmap/quick")
    eventually(lambda: api.get(NAMESPACE, api.namespace)["status"].get("conditions"))
    hits = expired.hits
    eventually(lambda: expired.hits > hits, "the bin skips to the present")
    expired.lift()
    eventually(lambda: proxy.open_watches(watch), "it watches again")
    api.patch(CONFIG_MAP, "slow", {"metadata": {"finalizers": None}})
    bin_.restore(f"namespace/{api.namespace}")
    assert {"quick", "slow"} <= set(api.names(CONFIG_MAP))


def test_a_dependent_that_was_not_collected_yet_gets_the_restored_owner(api, bin_):
    bin_.start()
    top = api.create(CONFIG_MAP, "top")
    api.create(SECRET, "leaf", metadata={"ownerReferences": [reference_to(top)]})
    api.delete(CONFIG_MAP, "top")
    assert bin_.restore("configmap/top")[0] == 0
    assert owners(api, SECRET, "leaf") == [api.uid(CONFIG_MAP, "top")]
    assert "Restored 0 objects. An earlier run has" in bin_.restore("configmap/top")[1]
