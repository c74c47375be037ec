"""`holdfast diff --recursive`: against the cluster, the stored revisions and a base commit."""

import json
import types

import pytest
import yaml

from tests.support.api import SECRET
from tests.support.data import CLAIM, SIZE
from tests.support.deployed import chart, config_map, files_of, manifest

DATABASE = "{{ if .Values.db }}\n" + yaml.safe_dump(manifest(CLAIM, "db", spec=SIZE)) + "{{ end }}"
LOGIN = manifest(SECRET, "login", stringData={"password": "{{ .Values.password }}"})


@pytest.fixture
def shop(estate, forge):
    """A root, a team and applications, of which one is in another repository."""
    other = forge.repository("other")
    other.commit(files_of(config_map("other")))
    files = chart(files_of(config_map("web"), LOGIN) | {"db.yaml": DATABASE})
    estate.repository.commit({f"shop/{name}": text for name, text in files.items()})

    def team(*, db=True, password="first-secret", others=("gone",)):
        elsewhere = estate.child("other", path="")
        elsewhere["spec"]["sourceRef"]["git"]["url"] = other.url
        own = estate.child(
            "shop", values={"db": db}, valuesFrom=[{"name": "in"}], dataPolicy="Delete"
        )
        values = manifest(SECRET, "in", stringData={"values": f"password: {password}"})
        return [own, values, elsewhere, *map(estate.child, others)]

    root = [estate.child("root"), estate.child("team")]
    estate.commit(root=root, team=team(), gone=[config_map("gone")])
    return team


def plan(holdfast, estate, *arguments, **options):
    status, out, errors = holdfast(
        "diff", "--recursive", f"--source={estate.folder}", "-ojson", *arguments, **options
    )
    assert "-secret" not in out + errors
    components = json.loads(out)["components"]
    changes = [
        (c["name"], e["action"], e["name"], e["data"]) for c in components for e in c["changes"]
    ]
    return status, changes, {c["name"]: c["error"] for c in components if c["error"]}, errors


@pytest.mark.usefixtures("workloads")
def test_all_three_ways_see_a_lost_database_through_every_level(
    plane, api, app, start, estate, shop, holdfast, tmp_path
):
    start()
    app.create("root", **estate.spec("root"))
    app.wait("Ready", name="root")
    token = api.token_with(
        "reader", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    )
    reader = types.SimpleNamespace(kubeconfig=plane.write_kubeconfig(tmp_path / "r", token=token))
    ways = {
        "live": (["root"], {}),
        "stored": (["root"], {"via": reader}),
        "base": ([f"-f{estate.folder / 'root'}", "--base=main"], {}),
    }
    for arguments, options in ways.values():
        assert plan(holdfast, estate, *arguments, **options)[:3] == (0, [], {})
    bad = estate.child("bad", pth="x")
    estate.write(
        team=shop(db=False, password="second-secret", others=()),
        root=[estate.child("root"), estate.child("team")],
    )
    for way, (arguments, options) in ways.items():
        status, changes, failed, errors = plan(holdfast, estate, *arguments, **options)
        assert (status, failed, changes[0]) == (1, {}, ("shop", "prune", "db", True)), way
        assert sorted(change[1:3] for change in changes[1:]) == [
            *(("change", name) for name in ("in", "login", "shop")),
            *[("prune", "gone")] * 2,
        ], way
        assert ("compares with the stored revisions" in errors) == (way == "stored")
    estate.write(root=[estate.child("root"), estate.child("team"), bad])
    for way, (arguments, options) in ways.items():
        status, changes, failed, _ = plan(holdfast, estate, *arguments, **options)
        assert (status, changes[0][2]) == (2, "db") and "spec.pth" in failed["bad"], way


def test_a_base_needs_no_secret_sees_moves_and_keeps_text_as_text(estate, holdfast):
    variables = {"substituteFrom": [{"name": "cluster"}]}
    root = [estate.child("a", postBuild=variables), estate.child("b")]
    stays = config_map("stays", "${DOMAIN}")
    estate.commit(root=root, a=[stays, manifest(CLAIM, "moved", spec=SIZE)], b=[config_map("b")])
    text = "```\n</details>\n@everyone"
    estate.write(a=[stays], b=[config_map("b", text), manifest(CLAIM, "moved", spec=SIZE)])
    arguments = "diff", "--recursive", f"--source={estate.folder}", f"-f{estate.folder / 'root'}"
    status, out, _ = holdfast(*arguments, "--base=HEAD", "-omarkdown")
    assert status == 1 and "it is handed over to Component" in out and "\n````diff\n" in out
    assert "rendered without Secret cluster" in out and "stays" not in out
    status, _, errors = holdfast(*arguments, "--base=nowhere")
    assert status == 2 and "has no commit nowhere" in errors


def test_render_goes_on_after_a_bad_component(estate, holdfast):
    estate.commit(root=[estate.child("bad"), estate.child("a")], a=[config_map("a")])
    status, out, errors = holdfast(
        "render", f"-f{estate.folder / 'root'}", f"--source={estate.folder}"
    )
    assert status == 1 and "/bad: spec.path" in errors
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(out)] == ["a"]


@pytest.mark.parametrize("lists_itself", [True, False])
def test_a_component_that_leaves_the_named_folder_shows_its_data(estate, holdfast, lists_itself):
    rest = [estate.child("root" if lists_itself else "web")]
    database = estate.child("db", dataPolicy="Delete")
    estate.commit(
        root=[*rest, database], web=[config_map("a")], db=[manifest(CLAIM, "db", spec=SIZE)]
    )
    estate.write(root=rest)
    status, changes, _, _ = plan(holdfast, estate, f"-f{estate.folder / 'root'}", "--base=HEAD")
    assert (status, changes[0]) == (1, ("db", "prune", "db", True))


@pytest.mark.usefixtures("workloads")
def test_a_live_plan_sees_a_rename_masks_a_parents_secret_and_needs_its_checkout(
    app, start, estate, holdfast, monkeypatch
):
    def children(name):
        return [estate.child(name, path="db", dataPolicy="Delete", values={"password": "${PW}"})]

    def objects(host):
        return [manifest(CLAIM, "db", spec=SIZE), config_map("url", "{{ .password }}@" + host)]

    estate.commit(root=children("old"), db=objects("one"))
    app.secret("vars", PW="parents-secret")
    start()
    app.create("root", **estate.spec("root", postBuild={"substituteFrom": [{"name": "vars"}]}))
    app.wait("Ready", name="root")
    estate.write(root=children("new"), db=objects("two"))
    status, changes, failed, _ = plan(holdfast, estate, "root")
    assert (status, failed) == (1, {})
    assert {("root", "orphan", "db", False), ("new", "change", "url", False)} <= set(changes)
    estate.repository.git("remote", "set-url", "origin", "https://example.com/fork")
    monkeypatch.chdir(estate.folder)
    status, out, errors = holdfast("diff", "--recursive", "root", "-omarkdown")
    assert (status, out) == (2, "") and "were not checked" in errors
