"""`why`, `doctor` and `release`, with the services down unless a test starts one."""

import json

import pytest

from holdfast_cli.main import main
from tests.support.api import CONFIG_MAP, CRD, LEASE, NAMESPACE, Kind
from tests.support.crds import install_kind
from tests.support.deployed import COMPONENT, P
from tests.support.launcher import wait_logged
from tests.support.solar import BINDING_FINALIZER, COMPONENT_REF, REGISTRY_REF, Solar
from tests.support.waiting import eventually

OTHER = "example.com/other"


@pytest.fixture
def blocked(api, solar, new_namespace):
    """A terminating Registry, held by a binding and by a Target in the returned namespace."""
    solar.add_registry("main", finalizers=[REGISTRY_REF, OTHER])
    solar.add_binding("pull", "main", finalizers=[BINDING_FINALIZER])
    outside = Solar(new_namespace())
    outside.add_target("edge", "main", api.namespace)
    api.delete(solar.registry, "main")
    return outside.api.namespace


def findings(result):
    rows = json.loads(result[1])["findings"]
    return {
        (row["severity"], row["check"], row["subject"].rpartition("/")[2])
        for row in rows
        if row["check"] not in ("api", "lease")
    }


def test_why_shows_holders_foreign_finalizers_and_the_way_out(api, holdfast, blocked):
    status, text, _ = holdfast("why", "reg/main")
    here = api.namespace
    assert status == 0
    cluster = f"--kubeconfig={api.plane.kubeconfig}"
    assert text.splitlines()[1:] == [
        f"├── finalizer {REGISTRY_REF} (registry-protection)",
        f"│   ├── used by RegistryBinding {here}/pull",
        f"│   │   └── finalizer {BINDING_FINALIZER} (registry-protection): "
        "goes once the object it names is dealt with",
        f"│   └── used by Target {blocked}/edge",
        "│       └── has no ReferenceGrant: it keeps protection, but adds none",
        f"└── finalizer {OTHER}: not Holdfast's",
        "",
        "To free it, re-point or delete:",
        f"  kubectl delete registrybindings.solar.opendefense.cloud/pull -n {here} {cluster}",
        f"  kubectl delete targets.solar.opendefense.cloud/edge -n {blocked} {cluster}",
        "",
        f"Other controllers have to remove: {OTHER}",
    ]
    data = json.loads(holdfast("why", "Registry", "main", "-o", "json")[1])
    assert data["terminatingSince"] and [each["name"] for each in data["toDelete"]] == [
        "pull",
        "edge",
    ]
    assert (
        f'n1 -->|"{REGISTRY_REF}"| n0' in holdfast("why", "registries.solar/main", "-omermaid")[1]
    )
    dot = holdfast("why", "registries.v1alpha1.solar.opendefense.cloud/main", "-odot")[1]
    assert f'n1 -> n0 [label="{REGISTRY_REF}"];' in dot


def test_why_says_when_component_is_ambiguous(api, solar, holdfast):
    namesake = Kind(f"{api.namespace}.example.com/v1", "components", "Component")
    install_kind(api, namesake)
    solar.add_component("shop")
    status, out, err = holdfast("why", "component/shop")
    assert status == 0 and "Nothing holds it" in out and "is ambiguous" in err
    api.create(namesake, "shop")
    status, _, err = holdfast("why", "component/shop")
    assert status == 2 and "components.solar.opendefense.cloud" in err
    assert holdfast("why", "comp/shop")[::2] == (0, "")
    assert "nearest valid name is registry" in holdfast("why", "regsitry/x")[2]
    assert holdfast("why", "reg/none")[0] == 1
    assert holdfast("why", "reg")[0] == 2


def test_doctor_tells_an_unseen_component_from_one_in_its_first_pass(api, holdfast):
    spec = {"sourceRef": {"blueprint": {"name": "shop"}}}
    api.create(COMPONENT, "new", spec=spec)
    api.create(COMPONENT, "begun", spec=spec, metadata={"finalizers": [P]})
    rows = json.loads(holdfast("doctor", "-o", "json")[1])["findings"]
    said = {row["subject"].rpartition("/")[2]: str(row) for row in rows}
    assert "not seen yet" in said["new"]
    assert "first pass has begun" in said["begun"]


def test_why_ends_on_a_cycle(api, holdfast):
    maps = {"resources": "configmaps", "apiVersion": "v1"}
    referrers = [{**maps, "references": [{"name": "data.next"}]}]
    rule = {"name": "ring", "protected": maps, "finalizer": OTHER, "referrers": referrers}
    for name, following in ("ab", "ba"):
        api.create(CONFIG_MAP, name, metadata={"finalizers": [OTHER]}, data={"next": following})
    assert "explained elsewhere" in holdfast("why", "cm/a", config={"rules": [rule]})[1]


def test_doctor_passes_a_sound_namespace_and_names_the_leader(solar, launch, holdfast):
    leader = wait_logged(launch("component-gc", elect=True), "became the leader")
    solar.add_protected("shop")
    solar.add_component("draft")
    status, out, _ = holdfast("doctor")
    assert status == 0 and f"held by {leader['identity']}" in out and out.endswith("No faults.\n")
    assert "draft: has no version and no finalizer" in out and "SolAr:" not in out
    theirs = ["solar.opendefense.cloud/componentversion-finalizer"]
    solar.add_version("shop-2", "shop", finalizers=theirs)
    status, out, _ = holdfast("doctor")
    assert status == 0 and "SolAr: its own controller runs too" in out


def test_doctor_finds_each_kind_of_fault(api, solar, holdfast, blocked):
    solar.add_registry("leaked", finalizers=[REGISTRY_REF])
    solar.add_version("lost", "nowhere")
    solar.add_component("bare")
    solar.add_version("bare-1", "bare")
    solar.add_binding("leaving", "", finalizers=[BINDING_FINALIZER])
    api.delete(solar.binding, "leaving")
    result = holdfast("doctor", "-ojson")
    assert result[0] == 1
    assert findings(result) == {
        ("fault", "terminating", "main"),
        ("fault", "terminating", "leaving"),
        ("fault", "leaked", "leaked"),
        ("fault", "dangling", "lost"),
        ("fault", "unprotected", "bare"),
        ("note", "ungranted", "edge"),
    }
    assert (
        f"used by RegistryBinding pull, Target {blocked}/edge; other finalizers: {OTHER}"
        in result[1]
    )


def test_doctor_reports_missing_apis_and_a_dead_leader(api, own_solar, holdfast):
    spec = {
        "holderIdentity": "dead",
        "leaseDurationSeconds": 15,
        "renewTime": "2001-01-01T00:00:00.000000Z",
    }
    api.create(LEASE, f"holdfast-registry-protection-{api.namespace}", spec)
    config = {
        **own_solar.watched(*own_solar.registry_kinds),
        "leaderElection": {"retryPeriod": "100ms"},
    }
    status, out, _ = holdfast("doctor", "--service=registry-protection", config=config)
    assert status == 1 and out.endswith("3 faults.\n")
    assert (
        "FAULT  API registries" in out
        and "note   API targets" in out
        and "last holder was dead" in out
    )


def test_release_lists_then_strips_only_its_own_and_spares_what_would_vanish(
    api, solar, holdfast, blocked
):
    solar.add_registry("used", finalizers=[OTHER, REGISTRY_REF])
    solar.add_target("user", "used")
    solar.add_component("shop", finalizers=[COMPONENT_REF])
    _, out, _ = holdfast("release", "registry-protection")
    assert out.count("would remove") == 2 and "Add --yes" in out
    assert solar.registry_protected("used")

    status, out, _ = holdfast("release", "registry-protection", "--yes", "-ojson")
    results = {row["name"]: row["result"] for row in json.loads(out)["objects"]}
    assert (status, results) == (1, {"main": "left", "used": "removed", "pull": "removed"})
    assert api.finalizers(solar.registry, "used") == [OTHER]
    assert solar.registry_protected("main") and solar.protected("shop")

    assert holdfast("release", "registry-protection", "--yes", "--force")[0] == 0
    assert api.finalizers(solar.registry, "main") == [OTHER]


def test_release_spares_an_object_that_is_deleted_under_its_hands(api, solar, holdfast, proxy):
    solar.add_component("shop", finalizers=[COMPONENT_REF])
    solar.add_version("shop-1", "shop")
    proxy.inject("^PATCH", times=1, before=lambda: api.delete(solar.component, "shop"))
    assert holdfast("release", "component-gc", "--yes", via=proxy)[0] == 1
    assert solar.protected("shop")


def test_release_refuses_while_the_lease_is_held(solar, launch, holdfast):
    gc = launch("component-gc", elect=True)
    solar.add_protected("shop")
    status, _, err = holdfast("release", "component-gc", "--yes", "--force")
    assert status == 1 and "holds the Lease" in err and solar.protected("shop")
    gc.stop()
    assert holdfast("release", "component-gc", "--yes")[0] == 0
    assert not solar.protected("shop")


def test_release_finds_a_removed_rules_finalizer_on_any_kind(api, holdfast):
    for name in ("kept", "deleted"):
        api.create(CONFIG_MAP, name, metadata={"finalizers": ["example.com/old", OTHER]})
    api.delete(CONFIG_MAP, "deleted")
    command = "release", "registry-protection", "--yes"
    assert holdfast(*command, "--finalizer=example.com/old")[0] == 1
    assert api.finalizers(CONFIG_MAP, "kept") == [OTHER]
    assert len(api.finalizers(CONFIG_MAP, "deleted")) == 2
    assert holdfast(*command, "--finalizer=example.com/old", "--kind=cm", "--force")[0] == 0
    assert api.finalizers(CONFIG_MAP, "deleted") == [OTHER]
    for foreign in ("kubernetes.io/pvc-protection", "solar.opendefense.cloud/target-finalizer"):
        assert holdfast(*command, f"--finalizer={foreign}")[0] == 2


def test_why_looks_inside_a_stuck_namespace(api, holdfast, blocked):
    api.delete(NAMESPACE, api.namespace)
    text = holdfast("why", f"ns/{api.namespace}")[1]
    assert f"contains Registry {api.namespace}/main" in text and f"/edge -n {blocked}" in text


def test_why_blames_no_referrer_that_holds_nothing(api, solar, new_namespace, holdfast):
    solar.add_registry("free")
    Solar(new_namespace()).add_target("ungranted", "free", api.namespace)
    assert "Nothing holds it" in holdfast("why", "reg/free")[1]
    assert holdfast("why", "cs/etcd-0")[0] == 0


def test_release_keeps_to_its_namespace(api, solar, new_namespace, holdfast):
    cluster_wide = Kind(f"{api.namespace}.example.com/v1", "globals", "Global", namespaced=False)
    install_kind(api, cluster_wide)
    api.create(cluster_wide, "one", metadata={"finalizers": [OTHER]})
    other = Solar(new_namespace())
    for each in (solar, other):
        each.add_registry("main", finalizers=[REGISTRY_REF])
    rule = {
        "name": "globals",
        "protected": {"resources": "globals", "apiVersion": cluster_wide.api_version},
        "finalizer": OTHER,
        "referrers": [{"resources": "pods", "apiVersion": "v1", "references": [{"name": "a"}]}],
    }
    config = {"namespace": api.namespace, "rules": [rule]}
    _, _, err = holdfast("release", "registry-protection", "--yes", config=config, limited=False)
    assert not solar.registry_protected("main") and other.registry_protected("main")
    assert api.finalizers(cluster_wide, "one") == [OTHER] and "is cluster-scoped" in err


def test_release_unblocks_the_deletion_of_a_crd(api, own_solar, holdfast):
    own_solar.install(own_solar.registry)
    own_solar.add_registry("main", finalizers=[OTHER])
    name = own_solar.crd_name(own_solar.registry)
    api.delete(CRD, name)
    eventually(lambda: api.terminating(own_solar.registry, "main"))
    holdfast(
        "release",
        "registry-protection",
        f"--finalizer={OTHER}",
        f"--kind={name}",
        "--yes",
        "--force",
    )
    assert api.get(own_solar.registry, "main") is None


def test_a_shared_file_names_the_cluster_beside_a_services_own(plane, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    files = {
        "ComponentReconcilerConfiguration": {},
        "ControllerManagerConfiguration": {"kubeconfig": str(plane.kubeconfig)},
    }
    for kind, fields in files.items():
        header = {"apiVersion": "config.holdfast.dev/v1alpha1", "kind": kind}
        (tmp_path / kind).write_text(json.dumps(header | fields))
    assert main(["status", *(f"--config={tmp_path / kind}" for kind in files)]) == 0
