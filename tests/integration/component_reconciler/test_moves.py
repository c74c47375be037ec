"""Objects that change hands keep their UIDs, and nobody takes what is another's."""

from datetime import UTC, datetime, timedelta

import pytest

from holdfast_common.kube.conditions import timestamp
from tests.integration.component_reconciler.test_data import child
from tests.support.api import CONFIG_MAP, SECRET
from tests.support.data import CLAIM, PASSWORD, bind, claim, password
from tests.support.deployed import COMPONENT, chart, config_map, deployment, files_of
from tests.support.estates import Estate
from tests.support.git import Forge
from tests.support.waiting import eventually

REPOSITORY = {"sourceRef": {"blueprint": {"name": "app"}}}


def commit(app, **folders):
    files = {
        f"{name}/all.yaml": files_of(*objects)["all.yaml"] for name, objects in folders.items()
    }
    return app.publish(files=files)


def wait_all(app, revision, *names):
    for name in names:
        app.wait("Ready", name=name, lastAppliedRevision=revision)


def owner_of(api, name):
    annotations = api.get(CONFIG_MAP, name)["metadata"]["annotations"]
    return annotations["component-operator.cs.sap.com/owner-id"].rpartition("/")[2]


@pytest.mark.parametrize(
    ("late", "specs"),
    [
        ("one", {}),
        ("two", {}),
        (None, {"one": {"dependencies": [{"name": "two"}]}}),
        (None, {"two": {"dependencies": [{"name": "one"}]}}),
    ],
)
def test_one_commit_moves_objects_whichever_sees_it_first(api, app, start, late, specs):
    a, b, moving = config_map("a"), config_map("b"), [config_map("moving"), claim()]
    start()
    revision = commit(app, one=[a, config_map("unused"), *moving], two=[b])
    for name in ("one", "two"):
        app.create(name, path=name, **REPOSITORY, **specs.get(name, {}))
    uids = bind(api), eventually(lambda: api.uid(CONFIG_MAP, "moving"), "it exists")
    wait_all(app, revision, "one", "two")
    if late:
        app.edit(late, suspend=True)
        app.wait("Pending/Suspended", name=late)
    revision = commit(app, one=[a], two=[b, *moving])
    if late == "two":
        app.wait("Ready", "is about to deploy it", name="one", lastAppliedRevision=revision)
        assert api.names(CONFIG_MAP) == ["a", "b", "moving"]
    elif late:
        app.wait("Error", "belongs to", name="two")
    if late:
        app.edit(late, suspend=False)
    wait_all(app, revision, "one", "two")
    eventually(lambda: len(app.status("one")["inventory"]) == 1, "one has let them go")
    assert (api.uid(CLAIM, "data"), api.uid(CONFIG_MAP, "moving")) == uids
    assert owner_of(api, "moving") == "two"


def test_two_components_swap_objects(api, app, start):
    a, b = config_map("a"), config_map("b")
    start()
    revision = commit(app, one=[a], two=[b])
    for name in ("one", "two"):
        app.create(name, path=name, **REPOSITORY)
    wait_all(app, revision, "one", "two")
    uids = [api.uid(CONFIG_MAP, name) for name in "ab"]
    wait_all(app, commit(app, one=[b], two=[a]), "one", "two")
    assert [api.uid(CONFIG_MAP, name) for name in "ab"] == uids
    assert [owner_of(api, name) for name in "ab"] == ["two", "one"]


def test_the_same_commit_may_add_the_component_that_gets_an_object(api, app, start):
    one, two = (child(name, "app", path=name) for name in ("one", "two"))
    start()
    revision = commit(app, root=[one], one=[config_map("a"), config_map("moving")])
    app.create(path="root")
    wait_all(app, revision, "app")
    uid = api.uid(CONFIG_MAP, "moving")
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    revision = commit(app, root=[one, two], one=[config_map("a")], two=[config_map("moving")])
    wait_all(app, revision, "one")
    app.edit(suspend=False)
    wait_all(app, revision, "app", "two")
    assert (api.uid(CONFIG_MAP, "moving"), owner_of(api, "moving")) == (uid, "two")


def test_a_renamed_child_takes_over_its_predecessors_objects(api, app, start):
    start()
    app.publish(files={"db.yaml": PASSWORD, **files_of(claim(), config_map("a"))}, name="source")
    app.deploy(child("db", "source"))
    uid = bind(api)
    app.wait("Ready")
    before = password(api), api.uid(CONFIG_MAP, "a"), uid
    app.update(child("postgres", "source"))
    assert api.names(COMPONENT) == ["app", "postgres"]
    assert (password(api), api.uid(CONFIG_MAP, "a"), api.uid(CLAIM, "data")) == before


def test_the_objects_of_a_component_that_is_gone_are_adopted(api, app, start):
    start()
    app.deploy(files={"db.yaml": PASSWORD}, deletePolicy="Orphan")
    app.wait("Ready")
    first = password(api)
    app.remove()
    app.create("new", **REPOSITORY)
    app.wait("Ready", name="new")
    assert password(api) == first


@pytest.mark.parametrize(
    ("release", "why"), [("billing", "with that spec.name"), ("app", "only with its record")]
)
def test_nothing_is_adopted_from_a_helm_release_that_is_not_taken_over(
    api, app, start, release, why
):
    marks = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": api.namespace}
    api.create(SECRET, "db", metadata={"annotations": marks}, stringData={"password": "helm's"})
    start()
    app.deploy(files=chart({"db.yaml": PASSWORD}))
    status = app.wait("Error", f"belongs to the Helm release {api.namespace}/{release}")
    assert why in status["conditions"][0]["message"]
    app.remove()
    assert password(api) == "helm's"


def test_a_move_that_is_taken_back_during_a_pinned_rollout_deletes_nothing(api, app, start):
    moving, b = config_map("moving"), config_map("b")
    start()
    revision = commit(app, one=[config_map("a"), moving], two=[b])
    app.create("one", path="one", sticky=True, **REPOSITORY)
    app.create("two", path="two", **REPOSITORY)
    wait_all(app, revision, "one", "two")
    uid = api.uid(CONFIG_MAP, "moving")
    app.edit("two", suspend=True)
    commit(app, one=[deployment("web")], two=[b, moving])
    app.wait("Processing", "waiting for", name="one")
    revision = commit(app, one=[deployment("web"), moving], two=[b])
    app.report_ready()
    wait_all(app, revision, "one")
    assert api.uid(CONFIG_MAP, "moving") == uid


@pytest.mark.parametrize("ref", [{}, {"branch": "main"}])
def test_a_move_deletes_nothing_while_the_repository_is_away(
    api, app, start, request, tmp_path, ref
):
    request.addfinalizer((forge := Forge(tmp_path)).close)
    estate, moving, b = Estate(forge), config_map("moving"), config_map("b")
    start()
    revision = estate.commit(one=[config_map("a"), moving], two=[b])
    app.create("one", **estate.spec("one"))
    app.create("two", path="two", sourceRef={"git": {"url": estate.url, **ref}})
    wait_all(app, revision, "one", "two")
    app.edit("two", suspend=True)
    estate.commit(one=[deployment("web")], two=[b, moving])
    app.wait("Processing", "waiting for", name="one")
    away = estate.folder.rename(estate.folder.with_name("away"))
    app.wait("Error", name="one")
    app.report_ready()
    app.wait("Error", "may have moved to Component", name="one")
    away.rename(estate.folder)
    api.wait_gone(CONFIG_MAP, "a")
    assert api.get(CONFIG_MAP, "moving")


def test_a_typo_in_the_receiving_folder_holds_the_prune_for_an_hour(api, app, start):
    start()
    revision = commit(app, one=[config_map("a"), config_map("moving")], two=[config_map("b")])
    for name in ("one", "two"):
        app.create(name, path=name, requeueInterval="6h", **REPOSITORY)
    wait_all(app, revision, "one", "two")
    renewed = timestamp(datetime.now(UTC) - timedelta(hours=5))
    app.edit("two", suspend=True)
    app.wait("Pending/Suspended", name="two")
    api.patch(COMPONENT, "two", {"status": {"lastAppliedAt": renewed}}, "status")
    app.publish(files={"one/all.yaml": files_of(config_map("a"))["all.yaml"], "two/all.yaml": "["})
    app.wait("Ready", f"may have moved to Component {api.namespace}/two", name="one")
    assert api.get(CONFIG_MAP, "moving")
    api.patch(COMPONENT, "two", {"status": {"lastAppliedAt": "2020-01-01T00:00:00Z"}}, "status")
    app.pass_once("one")
    api.wait_gone(CONFIG_MAP, "moving")


def test_broken_components_that_leave_the_source_hold_up_no_prune(api, app, start):
    one, two = (child(name, "app", path=name) for name in ("one", "two"))
    start()
    revision = commit(app, root=[config_map("a"), one], one=[two], two=[config_map("b")])
    app.create(path="root")
    wait_all(app, revision, "app", "one", "two")
    app.publish(files={"root/all.yaml": files_of(config_map("a"))["all.yaml"], "two/all.yaml": "["})
    api.wait_gone(COMPONENT, "one")
    assert api.names(COMPONENT) == ["app"]
