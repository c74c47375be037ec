"""Where a set's members come from, and what becomes of those that it no longer generates."""

import json

import yaml

from tests.support.api import CONFIG_MAP, SECRET
from tests.support.artifacts import Page
from tests.support.charts import ChartServer, package, write_index
from tests.support.deployed import COMPONENT, config_map, manifest
from tests.support.registry import LOGIN, Front, Registry
from tests.support.sets import COMPONENT_SET, STAGES, spec_of, waves_of


def of_folders(url, **folders):
    member = {"sourceRef": {"git": {"url": url, "interval": "1s"}}, "path": "${set.path}"}
    return {
        "generators": [{"folders": {"glob": "apps/*", **folders}}],
        "template": {"metadata": {"name": "shop-${set.folder}"}, "spec": member},
    }


def add_apps(repository, *names):
    return repository.commit({f"apps/{n}/a.yaml": yaml.safe_dump(config_map(n)) for n in names})


def test_a_vanished_folder_is_kept_until_prune_confirms_it(api, app, fleet, forge, start, holdfast):
    add_apps(repository := fleet.repository, "a", "b", "old", ".hidden")
    fleet.create(**of_folders(repository.url, exclude=["apps/o*"]))
    service = start()
    fleet.wait("Ready", members=2)
    repository.git("rm", "-r", "apps/b")
    fleet.wait("Ready", "keeps shop-b", repository.commit({}), members=1, removals=["shop-b"])
    assert app.value("b") == "1" and service.metric("holdfast_component_set_removals") == 1

    forge.refusals["/shop"] = 502, {}
    assert "removals" not in fleet.wait("Error", "502")
    status, _, errors = holdfast("prune", "set/shop", "--yes")
    assert status == 1 and "nothing is deleted" in errors
    forge.refusals.clear()
    repository.git("mv", "apps", "typo")
    repository.commit({})
    fleet.wait("NoMembers", removals=["shop-a", "shop-b"])
    assert api.names(CONFIG_MAP) == ["a", "b"]

    add_apps(repository, "a")
    fleet.wait("Ready", removals=["shop-b"])
    status, out, errors = holdfast("prune", "set/shop")
    assert status == 2 and f"ConfigMap {api.namespace}/b" in out and "add --yes" in errors
    assert holdfast("prune", "set/shop", "--yes")[0] == 0
    assert api.names(COMPONENT) == ["shop-a"] and api.names(CONFIG_MAP) == ["a"]


def test_a_failed_list_of_clusters_is_no_empty_one(api, fleet, start, proxy):
    metadata = {"labels": {"env": "dev"}, "annotations": {"note": "planted-annotation"}}
    api.create(SECRET, "one", metadata=metadata, stringData={"value": "planted-data"})
    api.create(SECRET, "one-ca", metadata=metadata, stringData={"tls.crt": "planted-data"})
    fleet.commit("1")
    selector = {"matchExpressions": [{"key": "env", "operator": "In", "values": ["dev"]}]}
    member = {"postBuild": {"substitute": {"ENV": "${set.cluster}-${set.labels.env}"}}}
    spec = spec_of(fleet.repository.url, member=member)["template"]["spec"]
    template = {"metadata": {"name": "shop-${set.cluster}"}, "spec": spec}
    fleet.create(generators=[{"clusters": {"selector": selector}}], template=template)
    start(via=proxy)
    fleet.wait("Ready", members=1)
    assert api.names(CONFIG_MAP) == ["one-dev"]

    fault = proxy.inject(r"GET .*/secrets\?.*labelSelector=env", status=403, times=1000)
    api.annotate(SECRET, "one", {"touched": "yes"})
    assert "removals" not in fleet.wait("Error", "403")
    fault.lift()
    fleet.edit(template={"metadata": {"labels": {"a": "${set.annotations.note}"}}})
    status = fleet.wait("Error", "no variable annotations.note; it has cluster, labels.env")
    assert "planted" not in json.dumps([status, api.list(COMPONENT)])


def test_a_slip_is_an_error_of_the_set_and_changes_no_member(api, app, fleet, start):
    fleet.commit("1")
    good = fleet.create(waves=waves_of(*STAGES))["spec"]
    app.create("shop-mine", suspend=True)
    start()
    fleet.wait("Ready")
    generations, uids = (
        fleet.generations(),
        {n: api.uid(COMPONENT, n) for n in api.names(COMPONENT)},
    )

    def member(**fields):
        return {"template": good["template"] | {"spec": good["template"]["spec"] | fields}}

    def rows(*names):
        return {"generators": [{"list": [{"env": name} for name in names]}]}

    many = [{"list": [{name: at} for at in range(101)]} for name in ("env", "other")]
    for change, reason, told in [
        (member(path="${set.evn}"), "Error", "no variable evn"),
        (member(adoptionPolicy="always"), "Error", "adoptionPolicy"),
        (member(timeuot="1m"), "Error", "spec.timeuot is not a field"),
        (member(sourceRef={"blueprint": {"name": "a"}}), "Error", "must be git, helm or oci"),
        (rows("dev", "prod", "dev"), "Error", "both named shop-dev"),
        (rows("dev", "Prod"), "Error", "'shop-Prod' is no valid name"),
        (rows("dev", "mine"), "Error", "shop-mine exist, and are not its members"),
        ({"generators": many}, "Error", "10201 members, more than the limit of 10000"),
        ({"waves": waves_of("dev", variable="stage")}, "Error", "no member has the variable stage"),
        ({"waves": [{"soak": "1s"}, *waves_of("prod")]}, "Error", "takes every member"),
        (member(timeout="7m") | {"waves": waves_of("dve", "prod")}, "EmptyWave", "wave 1"),
    ]:
        patch = [{"op": "replace", "path": "/spec", "value": good | change}]
        api.request("PATCH", api.path(COMPONENT_SET, "shop"), patch, "application/json-patch+json")
        fleet.wait(reason, told)
        assert fleet.generations() == generations
    assert {name: api.uid(COMPONENT, name) for name in api.names(COMPONENT)} == uids


def test_a_component_is_handed_over_by_its_label(api, app, fleet, start):
    commit = fleet.commit("1")
    own = spec_of(fleet.repository.url)["template"]["spec"]
    app.create("shop-dev", **own | {"postBuild": {"substitute": {"ENV": "dev"}}, "timeout": "1h"})
    start()
    app.wait("Ready", name="shop-dev")
    uid = api.uid(CONFIG_MAP, "dev")
    fleet.create()
    fleet.wait("Error", "holdfast.dev/set=shop")
    api.patch(COMPONENT, "shop-dev", {"metadata": {"labels": {"holdfast.dev/set": "shop"}}})
    fleet.wait("Ready", ready=3)
    assert fleet.pins()["dev"] == commit and api.uid(CONFIG_MAP, "dev") == uid


def test_charts_and_artifacts_are_pinned(api, app, fleet, start, closing, tmp_path):
    package(tmp_path, "cart", "1.0.0")
    write_index(tmp_path)
    server = closing(ChartServer(tmp_path))
    helm = {"repository": server.repository, "chart": "cart", "version": "1.x", "interval": "1s"}
    fleet.create(["dev"], {"sourceRef": {"helm": helm}})
    start()
    fleet.wait("Ready", "1.0.0")
    stale = Page(server.files["index.yaml"])
    package(tmp_path, "cart", "1.1.0")
    write_index(tmp_path)
    server.load(tmp_path)
    fleet.wait("Ready", "1.1.0")
    pinned = api.get(COMPONENT, "shop-dev")["spec"]["sourceRef"]["helm"]
    assert pinned["version"] == "1.1.0" and pinned["digest"].startswith("sha256:")
    server.pages["/charts/index.yaml"] = stale
    fleet.wait("Ready", "no longer offers 1.1.0", revision=2)

    registry = closing(Registry(tmp_path))
    digest = registry.push_flux("app", "latest", {"a.yaml": yaml.dump(config_map("a"))})
    oci = {
        "url": f"oci://{closing(Front(registry, 'token')).host}/app",
        "tag": "latest",
        "insecure": True,
        "secretRef": {"name": "login"},
    }
    app.secret("login", **LOGIN)
    fleet.edit(template={"spec": {"sourceRef": {"helm": None, "oci": oci}}})
    fleet.wait("Ready", digest)
    pinned = api.get(COMPONENT, "shop-dev")["spec"]["sourceRef"]["oci"]
    assert pinned["digest"] == digest and "tag" not in pinned


def test_a_resumed_set_asks_its_source_again(fleet, start, holdfast):
    fleet.commit("1")
    fleet.create(member={"sourceRef": {"git": {"url": fleet.repository.url, "interval": "1h"}}})
    start()
    fleet.wait("Ready")
    assert holdfast("suspend", "set/shop")[0] == 0
    latest = fleet.commit("2")
    assert holdfast("resume", "set/shop")[0] == 0
    assert fleet.pins() == dict.fromkeys(STAGES, latest)


def test_an_edited_set_asks_its_source_again(fleet, start):
    fleet.commit("1")
    fleet.create(member={"sourceRef": {"git": {"url": fleet.repository.url, "interval": "1h"}}})
    start()
    fleet.wait("Ready")
    latest = fleet.commit("2")
    fleet.set_stages(*STAGES, "added")
    fleet.wait("Ready")
    assert fleet.pins() == dict.fromkeys([*STAGES, "added"], latest)


def test_the_commands_take_a_set(api, fleet, start, holdfast, tmp_path):
    good = fleet.commit("1")
    spec = fleet.create(waves=waves_of(*STAGES))["spec"]
    start()
    status, out, _ = holdfast("wait", "set/shop")
    assert status == 0 and "all 3 members are Ready" in out
    assert holdfast("diff", "set/shop", "--recursive", f"--source={fleet.repository.folder}")[
        :2
    ] == (0, "")
    assert holdfast("diff", "set/shop")[:2] == (0, "")
    members = list(yaml.safe_load_all(holdfast("render", "set/shop")[1]))
    assert {each["spec"]["sourceRef"]["git"]["commit"] for each in members} == {good}

    spec["generators"] = [{"list": [{"env": name} for name in ("dev", "staging", "edge")]}]
    spec["template"]["spec"]["timeout"] = "7m"
    (tmp_path / "set.yaml").write_text(yaml.safe_dump(manifest(COMPONENT_SET, "shop", spec=spec)))
    status, out, _ = holdfast("diff", f"-f{tmp_path / 'set.yaml'}", "-ojson")
    changes = {e["name"]: e["action"] for e in json.loads(out)["components"][0]["changes"]}
    assert status == 1 and changes == {
        "shop-dev": "change",
        "shop-staging": "change",
        "shop-edge": "create",
        "shop-prod": "retain",
    }

    assert holdfast("suspend", "set/shop")[0] == 0
    bad = fleet.commit("2", config_map("bad") | {"immutable": "perhaps"})
    status, out, _ = holdfast("diff", "set/shop")
    assert (
        status == 1 and f"## ComponentSet {api.namespace}/shop at main@sha1:{bad}, once it" in out
    )
    assert fleet.pins() == dict.fromkeys(STAGES, good)
    status, _, errors = holdfast("resume", "set/shop")
    assert status == 1 and "is halted in wave 1 of 3: shop-dev" in errors
    assert "wave 2: 0 of 1 Ready at revision 2" in holdfast("tree", "set/shop")[1]
    assert "holdfast why hfc/shop-dev" in holdfast("why", "set/shop")[1]
    assert "member of set/shop" in holdfast("why", "hfc/shop-dev")[1]
    assert "ComponentSet" in holdfast("doctor")[1] and "Halted" in holdfast("status")[1]
    shown = json.loads(holdfast("status", "set/shop", "-ojson")[1])
    assert [(e["wave"], e["setRevision"]) for e in shown["components"]] == [(1, 2), (2, 1), (3, 1)]
    history = json.loads(holdfast("history", "set/shop", "-ojson")[1])["history"]
    assert [(e["revision"], e["result"]) for e in history] == [(2, "Unfinished"), (1, "Ready")]
    assert "write set/shop" in holdfast("status", "shop")[2]
    status, _, errors = holdfast("approve", "set/shop")
    assert status == 2 and "name a member" in errors


def test_a_pull_requests_plan_goes_through_a_set(estate, holdfast, monkeypatch):
    add_apps(estate.repository, "a", "b")
    estate.commit(root=[manifest(COMPONENT_SET, "shop", spec=of_folders(estate.url))])
    estate.repository.git("mv", "apps/b", "apps/c")
    (estate.folder / "apps/a/a.yaml").write_text(yaml.safe_dump(config_map("a", "2")))
    monkeypatch.chdir(estate.folder)
    status, out, errors = holdfast("diff", "--recursive", "--base=HEAD", "-froot", "-ojson")
    changes = {
        each["name"]: [(change["action"], change["name"]) for change in each["changes"]]
        for each in json.loads(out)["components"]
    }
    assert status == 1, errors
    assert changes == {
        "set/shop": [("retain", "shop-b"), ("create", "shop-c")],
        "shop-a": [("change", "a")],
        "shop-c": [("create", "b")],
    }


def test_components_that_are_handed_over_are_pinned_before_their_turn(api, app, fleet, start):
    good, own = fleet.commit("1"), spec_of(fleet.repository.url)["template"]["spec"]
    for name in STAGES:
        spec = own | {"postBuild": {"substitute": {"ENV": name}}}
        app.create(f"shop-{name}", {"labels": {"holdfast.dev/set": "shop"}}, **spec)
    start()
    for name in STAGES:
        app.wait("Ready", name=f"shop-{name}")
    fleet.create(waves=waves_of(*STAGES, soak="1h"))
    fleet.wait("Soaking")
    newer = fleet.commit("2")
    fleet.wait("Soaking", newer)
    assert (
        fleet.pins() == {"dev": newer, "staging": good, "prod": good} and app.value("prod") == "1"
    )


def test_a_rename_is_pruned_wave_by_wave_and_keeps_the_objects(api, fleet, start, holdfast):
    fleet.commit("1")
    fleet.create(["dev", "prod"], waves=waves_of("dev"))
    start()
    fleet.wait("Ready")
    uids = [api.uid(CONFIG_MAP, name) for name in ("dev", "prod")]
    fleet.edit(template={"metadata": {"name": "new-${set.env}"}})
    fleet.wait("Halted", "new-dev", removals=["shop-dev", "shop-prod"])
    status, _, errors = holdfast("prune", "set/shop", "--yes")
    assert status == 0 and "shop-prod can be deleted once its wave" in errors
    fleet.wait("Halted", "new-prod", removals=["shop-prod"])
    assert holdfast("prune", "set/shop", "--yes")[0] == 0
    fleet.wait("Ready")
    assert [api.uid(CONFIG_MAP, name) for name in ("dev", "prod")] == uids


def test_newcomers_in_several_waves_go_through_them_in_order(api, fleet, start):
    fleet.commit("1")
    fleet.create(["dev"], waves=waves_of("dev"))
    start()
    fleet.wait("Ready")
    waves = [*waves_of("dev"), *waves_of("staging", "prod", soak="1h")]
    fleet.edit(generators=[{"list": [{"env": name} for name in STAGES]}], waves=waves)
    fleet.wait("Soaking", wave=2, revision=2)
    assert list(fleet.pins()) == ["dev", "staging"]
