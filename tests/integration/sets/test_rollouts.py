"""A set's revisions going through its waves, in the real service."""

import contextlib
import time
from datetime import datetime

from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET, Api
from tests.support.deployed import COMPONENT, config_map, deployment
from tests.support.proxy import Proxy
from tests.support.sets import COMPONENT_SET, STAGES, waves_of
from tests.support.waiting import eventually

IN_CLUSTERS = {
    "generators": [{"clusters": {"selector": {"matchLabels": {"fleet": "shop"}}}}],
    "waves": waves_of(*STAGES, variable="labels.env"),
}


def add_cluster(api, name, kubeconfig):
    labels = {"fleet": "shop", "env": name}
    api.create(
        SECRET, name, metadata={"labels": labels}, stringData={"value": kubeconfig.read_text()}
    )


def across_clusters(fleet, namespace, **fields):
    member = {
        "sourceRef": {"git": {"url": fleet.repository.url, "interval": "1s"}},
        "kubeConfig": {"secretRef": {"name": "${set.cluster}"}},
        "namespace": namespace,
        "postBuild": {"substitute": {"ENV": "${set.labels.env}"}},
    }
    template = {"metadata": {"name": "shop-${set.cluster}"}, "spec": member}
    fleet.create(template=template, **IN_CLUSTERS | fields)


def report_failed(api, name):
    found = eventually(lambda: api.get(DEPLOYMENT, name), f"Deployment {name} exists")
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    status = {"observedGeneration": found["metadata"]["generation"], "conditions": [stalled]}
    api.patch(DEPLOYMENT, name, {"status": status}, "status")


def test_a_bad_commit_never_reaches_staging(api, fleet, start):
    with contextlib.ExitStack() as stack:
        clusters = {name: Api(stack.enter_context(ControlPlane())) for name in STAGES}
        for name, cluster in clusters.items():
            add_cluster(api, name, cluster.plane.kubeconfig)

        def values():
            return [
                cluster.get(CONFIG_MAP, name)["data"]["v"] for name, cluster in clusters.items()
            ]

        good = fleet.commit("good")
        across_clusters(fleet, "default")
        start()
        fleet.wait("Ready", good, members=3, ready=3, updated=3, revision=1)
        assert values() == ["good"] * 3

        bad = fleet.commit("bad", deployment("web"))
        report_failed(clusters["dev"], "web")
        fleet.wait(
            "Halted", bad, "shop-dev (cluster dev)", "Deployment", wave=1, updated=1, ready=0
        )
        assert values() == ["bad", "good", "good"]
        assert fleet.pins() == {"dev": bad, "staging": good, "prod": good}

        mended = fleet.commit("mended")
        fleet.wait("Ready", mended, revision=3)
        assert values() == ["mended"] * 3
    assert fleet.generations() == {"shop-dev": 3, "shop-staging": 2, "shop-prod": 2}
    history = api.get(COMPONENT, "shop-staging")["status"]["history"]
    assert [each["sourceRevision"] for each in history] == [f"sha1:{mended}", f"sha1:{good}"]


def test_a_failure_in_staging_takes_dev_back_too(api, app, fleet, start, holdfast):
    good = fleet.commit("good")
    fleet.create(waves=waves_of(*STAGES), failurePolicy="RollBack")
    service = start()
    fleet.wait("Ready", good)
    service.kill()  # so that the good revision has to come from its Secret
    fleet.edit(template={"spec": {"timeout": "9m"}})
    bad = fleet.commit("bad", deployment("web-${ENV}"))
    start()
    app.report_ready("web-dev")
    report_failed(api, "web-staging")
    fleet.wait("RolledBack", bad, "shop-staging", "wave 2")
    for name in ("dev", "staging"):
        app.wait_value(name, "good")
        app.wait("Ready", name=f"shop-{name}")
        assert "timeout" not in api.get(COMPONENT, f"shop-{name}")["spec"]
    assert fleet.pins() == dict.fromkeys(STAGES, good) and not api.names(DEPLOYMENT)

    fleet.set_stages(*STAGES, "edge")  # a new member is no reason to try the bad commit again
    app.wait_value("edge", "good")
    fleet.wait("RolledBack", members=4, revision=2)
    assert "holdfast reconcile set/shop" in holdfast("status", "set/shop")[1]
    assert holdfast("reconcile", "set/shop", "--timeout=0")[0] == 0
    app.wait_value("dev", "bad")

    fleet.wait("Ready", fleet.commit("mended"), ready=4)
    assert len(fleet.status()["history"]) == 1
    stored = "fieldSelector=type%3Dholdfast.dev/set-revision"
    eventually(lambda: len(api.list(SECRET, stored)) == 1, "only the latest revision is stored")


def test_a_commit_that_does_not_render_is_rolled_back(app, fleet, start):
    good = fleet.commit("good")
    fleet.create(waves=waves_of(*STAGES), failurePolicy="RollBack")
    start()
    fleet.wait("Ready", good)
    fleet.wait("RolledBack", fleet.repository.commit({"all.yaml": "a: ["}), "all.yaml")
    eventually(lambda: fleet.pins() == dict.fromkeys(STAGES, good), "all are back")
    app.wait("Ready", name="shop-dev")


def test_a_kill_shortens_no_soak(api, fleet, start):
    commit = fleet.commit("1")
    fleet.create(waves=waves_of(*STAGES, soak="1h"))
    service = start()
    until = fleet.wait("Soaking", wave=1)["conditions"][0]["message"]
    service.kill()
    start()
    fleet.edit(failurePolicy="Halt")
    assert fleet.wait("Soaking")["conditions"][0]["message"] == until
    assert fleet.pins() == {"dev": commit}

    fleet.edit(waves=waves_of(*STAGES, soak="3s"))
    fleet.wait("Ready", revision=1)
    ready = api.get(COMPONENT, "shop-dev")["status"]["conditions"][0]["lastTransitionTime"]
    begun = api.get(COMPONENT, "shop-staging")["metadata"]["creationTimestamp"]
    assert (datetime.fromisoformat(begun) - datetime.fromisoformat(ready)).total_seconds() > 3


def test_a_cluster_that_goes_away_during_its_soak_passes_for_nothing(
    api, new_namespace, fleet, start, plane, tmp_path
):
    with contextlib.closing(Proxy(plane, tmp_path / "dev")) as dev:
        add_cluster(api, "dev", dev.kubeconfig)
        add_cluster(api, "staging", plane.kubeconfig)
        good = fleet.commit("1")
        waves = waves_of("dev", "staging", variable="labels.env")
        across_clusters(fleet, new_namespace().namespace, waves=waves, failurePolicy="RollBack")
        start()
        fleet.wait("Ready", good)
        fleet.edit(waves=[waves[0] | {"soak": "1h"}, waves[1]])
        newer = fleet.commit("2")
        fleet.wait("Soaking", newer)
    since = api.get(COMPONENT, "shop-dev")["status"]["lastObservedAt"]
    eventually(lambda: time.time() > datetime.fromisoformat(since).timestamp() + 2, "it is old")
    fleet.edit(waves=[waves[0] | {"soak": "2s"}, waves[1]])
    fleet.wait("Halted", "shop-dev (cluster dev)", waitingFor=["shop-dev"])
    assert fleet.pins() == {"dev": newer, "staging": good}


def test_max_parallel_and_a_new_member(api, app, fleet, start):
    old = fleet.commit("old")
    fleet.create(["a", "b", "c", "prod"], waves=[{"match": {"env": list("abc")}, "maxParallel": 2}])
    start()
    fleet.wait("Ready", old)
    new = fleet.commit("new", deployment("web-${ENV}"))
    fleet.wait("Processing", new, "web-a", "web-b", updated=2)
    fleet.set_stages("a", "b", "c", "prod", "prod2")
    app.wait_value("prod2", "old")
    assert fleet.pins() == {"a": new, "b": new, "c": old, "prod": old, "prod2": old}
    app.report_ready("web-a")
    fleet.wait("Processing", "web-c", updated=3, ready=1, revision=2)
    assert fleet.pins()["prod"] == old


def test_a_change_of_the_template_or_of_a_value_goes_wave_by_wave(api, app, fleet, start):
    def rows(value):
        return [{"list": [{"env": name, "value": value} for name in STAGES]}]

    fleet.commit("${VALUE}")
    substitute = {"ENV": "${set.env}", "VALUE": "${set.value}"}
    fleet.create(
        member={"postBuild": {"substitute": substitute}},
        generators=rows(1),
        waves=waves_of(*STAGES),
    )
    start()
    fleet.wait("Ready")
    app.edit("shop-staging", suspend=True)
    fleet.edit(generators=rows("x\nimmutable: true"))
    fleet.wait("AwaitingMember", "shop-staging", "Suspended", revision=2)
    assert [app.value(name) for name in STAGES] == ["x\nimmutable: true", "1", "1"]
    assert "immutable" not in api.get(CONFIG_MAP, "dev")
    app.edit("shop-staging", suspend=None)
    fleet.wait("Ready", revision=2)

    fleet.edit(template={"metadata": {"annotations": {"holdfast.dev/prune-limit": "many"}}})
    fleet.wait("Halted", "shop-dev", "prune-limit", revision=3, updated=1)
    fleet.edit(template={"metadata": {"annotations": None}})
    fleet.wait("Ready", revision=4)


def test_a_set_undoes_edits_makes_members_again_and_rests(api, app, fleet, start, proxy, forge):
    commit = fleet.commit("1")
    fleet.create()
    service = start(via=proxy)
    fleet.wait("Ready")
    assert forge.count("fetch") == 1
    app.edit("shop-dev", timeout="1h", deletePolicy="Orphan")
    eventually(lambda: "timeout" not in api.get(COMPONENT, "shop-dev")["spec"], "it is undone")
    assert api.get(COMPONENT, "shop-dev")["spec"]["deletePolicy"] == "Orphan"
    uid = api.uid(COMPONENT, "shop-prod")
    api.delete(COMPONENT, "shop-prod")
    eventually(lambda: api.uid(COMPONENT, "shop-prod") not in (None, uid), "it is made again")
    for name in STAGES:
        app.wait("Ready", name=f"shop-{name}")
    fleet.wait("Ready", commit, revision=1)
    service.kill()

    def versions():
        listed = (*api.list(COMPONENT), *api.list(COMPONENT_SET))
        return [each["metadata"]["resourceVersion"] for each in listed]

    before, polls, written = versions(), forge.polls, len(proxy.writes())
    service = start(via=proxy)
    eventually(lambda: forge.polls > polls + 2, "the set has asked its source a few times")
    assert versions() == before and proxy.writes()[written:] == []
    assert service.metric("holdfast_component_sets", state="Ready") == 1


def test_a_set_that_comes_back_without_its_status_changes_no_member(api, fleet, start):
    fleet.commit("1")
    created = fleet.create(waves=waves_of(*STAGES))
    start()
    fleet.wait("Ready")
    generations = fleet.generations()
    api.delete(COMPONENT_SET, "shop")
    assert not any("ownerReferences" in each["metadata"] for each in api.list(COMPONENT))
    api.create(COMPONENT_SET, "shop", created["spec"])
    fleet.wait("Ready", ready=3)
    assert fleet.generations() == generations


def test_a_parent_deploys_a_set_and_is_ready_while_it_soaks(app, estate, fleet, start, holdfast):
    fleet.commit("1")
    manifest = fleet.create(waves=waves_of(*STAGES, soak="1h"))
    fleet.api.delete(COMPONENT_SET, "shop")
    header = {name: manifest[name] for name in ("apiVersion", "kind", "spec")}
    estate.commit(root=[header | {"metadata": {"name": "shop"}}])
    app.create("root", **estate.spec("root", postBuild={"substitute": {"OTHER": "1"}}))
    start()
    app.wait("Ready", "Soaking", name="root")
    assert holdfast("suspend", "set/shop")[0] == 0
    app.pass_once("root")
    fleet.wait("Suspended")


def test_an_account_without_rights_halts_in_dev_and_an_orphan_by_hand_stays(api, app, fleet, start):
    fleet.commit("1")
    fleet.create(member={"deletePolicy": "Delete"}, waves=waves_of(*STAGES))
    start()
    fleet.wait("Ready")
    app.edit("shop-prod", deletePolicy="Orphan")
    fleet.wait("Ready", fleet.commit("2"))
    assert api.get(COMPONENT, "shop-prod")["spec"]["deletePolicy"] == "Orphan"
    fleet.edit(template={"spec": {"serviceAccountName": "typo"}})
    fleet.wait("Halted", "shop-dev", "403", updated=1)


def test_only_a_revisions_own_fault_gives_it_up(api, app, fleet, start, plane):
    for name in ("dev", "staging"):
        add_cluster(api, name, plane.kubeconfig)
    fleet.commit("1", deployment("web"))
    waves = waves_of("dev", "staging", variable="labels.env")
    across_clusters(fleet, api.namespace, waves=waves, failurePolicy="RollBack")
    start()
    report_failed(api, "web")
    fleet.wait("Halted")  # the first revision has nothing to go back to
    fleet.wait("Ready", fleet.commit("1"))
    app.secret("staging", value="{}")
    newer = fleet.commit("2")
    fleet.wait("Halted", newer, "kubeconfig is not usable", updated=2)
    app.secret("staging", value=plane.kubeconfig.read_text())
    fleet.wait("Ready", newer)


def test_a_members_dependency_goes_first_under_max_parallel(fleet, app, start):
    fleet.commit("1")
    app.deploy(config_map("base"), name="base")
    rows = [{"env": "app", "needs": "shop-db"}, {"env": "db", "needs": "base"}]
    member = {"dependencies": [{"name": "${set.needs}"}]}
    fleet.create(member=member, generators=[{"list": rows}], waves=[{"maxParallel": 1}])
    start()
    fleet.wait("Ready", ready=2)
