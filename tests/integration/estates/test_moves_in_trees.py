"""Objects that move between a parent and its nested Components keep their UIDs."""

import pytest

from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, config_map, deployment

MOVING = config_map("moving")


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("typo", [True, False])
def test_a_root_keeps_what_moves_to_a_new_child(api, app, start, estate, wait, typo):
    estate.commit(root=[config_map("a"), MOVING])
    start()
    app.create("root", **estate.spec("root", wait=wait))
    app.wait("Ready", name="root")
    uid, kept = api.uid(CONFIG_MAP, "moving"), config_map("a")
    estate.write(team=[MOVING])
    if typo:
        estate.commit(root=[kept, estate.child("team", path="tema")])
        state = "Error" if wait else "Ready"
        app.wait(state, f"may have moved to Component {api.namespace}/team", name="root")
    revision = estate.commit(root=[kept, estate.child("team")])
    app.wait("Ready", name="root", lastAppliedRevision=revision)
    app.wait("Ready", name="team", lastAppliedRevision=revision)
    assert api.uid(CONFIG_MAP, "moving") == uid


def test_a_rollback_removes_a_child_that_cannot_be_rendered(api, app, start, estate, holdfast):
    estate.commit(root=[config_map("a")])
    start()
    app.create("root", **estate.spec("root"))
    app.wait("Ready", name="root")
    estate.commit(root=[config_map("a"), config_map("b"), estate.child("broken")])
    app.wait("Error/Failed", "is not a folder", name="root")
    assert holdfast("rollback", "root", "--to", "1")[0] == 0
    api.wait_gone(COMPONENT, "broken")
    api.wait_gone(CONFIG_MAP, "b")


@pytest.mark.parametrize("taken", ["object", "leaf"])
def test_a_root_takes_over_from_a_child_that_it_drops(api, app, start, estate, taken):
    estate.commit(root=[estate.child("mid")], mid=[estate.child("leaf")], leaf=[MOVING])
    start()
    app.create(**estate.spec("root"))
    app.wait("Ready")
    uid = api.uid(CONFIG_MAP, "moving")
    revision = estate.commit(root=[MOVING if taken == "object" else estate.child("leaf")])
    app.wait("Ready", lastAppliedRevision=revision)
    assert api.names(COMPONENT) == (["app"] if taken == "object" else ["app", "leaf"])
    assert api.uid(CONFIG_MAP, "moving") == uid


def test_a_rollback_takes_back_what_moved_to_a_new_child(api, app, start, estate):
    estate.commit(root=[config_map("a"), MOVING])
    start()
    app.create(**estate.spec("root", rollbackPolicy="OnFailure"))
    app.wait("Ready")
    uid = api.uid(CONFIG_MAP, "moving")
    estate.commit(root=[config_map("a"), deployment("web"), estate.child("team")], team=[MOVING])
    app.wait("Processing", "Deployment")
    app.wait("Ready", name="team")
    app.time_out(2)
    api.wait_gone(COMPONENT, "team")
    live = api.get(CONFIG_MAP, "moving")["metadata"]
    assert live["uid"] == uid
    assert live["annotations"]["component-operator.cs.sap.com/owner-id"].endswith("/app")


@pytest.mark.parametrize("receiver", ["a", "b"])
def test_the_same_commit_may_give_the_receiver_another_path(api, app, start, estate, receiver):
    a, b = config_map("a"), config_map("b")
    estate.commit(root=[estate.child("a"), estate.child("b")], a=[a, MOVING], b=[b])
    start()
    app.create(**estate.spec("root"))
    app.wait("Ready")
    uid = api.uid(CONFIG_MAP, "moving")
    first = deployment("web", options={"apply-order": -1})
    children = [estate.child(name, path="new" if name == receiver else name) for name in "ab"]
    revision = estate.commit(root=[first, *children], a=[a], new=[config_map(receiver), MOVING])
    app.wait("Ready", "is about to deploy it", name="a", lastAppliedRevision=revision)
    app.report_ready()
    app.wait("Ready", lastAppliedRevision=revision)
    assert api.uid(CONFIG_MAP, "moving") == uid
