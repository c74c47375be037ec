from tests.support.api import CONFIG_MAP
from tests.support.deployed import BLUEPRINT_VERSION, COMPONENT, config_map, deployment
from tests.support.waiting import eventually


def test_dependencies_come_first_and_go_last(api, app, start):
    start()
    app.deploy(config_map("a"), dependencies=[{"name": "base"}])
    app.wait("Pending/Retrying", f"the dependency {api.namespace}/base does not exist")
    app.deploy(deployment("web"), name="base")
    app.wait("Pending/Retrying", "is not ready")
    assert app.value("a") is None
    app.report_ready()
    app.wait("Ready")
    api.delete(COMPONENT, "base")
    app.wait("DeletionPending", f"its dependents: Component {api.namespace}/app", name="base")
    assert app.image()
    app.remove()
    api.wait_gone(COMPONENT, "base")


def test_a_dependency_that_the_cache_has_not_seen_still_holds_a_deletion(api, app, start, proxy):
    start(via=proxy)
    app.deploy(config_map("a"), name="base")
    app.wait("Ready", name="base")
    proxy.freeze_watches("/components")
    app.create(dependencies=[{"name": "base"}])
    api.delete(COMPONENT, "base")
    app.publish(config_map("a", "2"), name="base")  # causes a pass
    app.wait("DeletionPending", "its dependents", name="base")
    assert app.value("a") == "1"


def test_a_cycle_is_reported_with_its_members_and_can_be_deleted(api, app, start):
    start()
    for name, needs in ("ab", "bc", "ca"):
        app.deploy(config_map(name), name=name, dependencies=[{"name": needs}])
    for order in ("abca", "bcab", "cabc"):
        members = " -> ".join(f"{api.namespace}/{each}" for each in order)
        app.wait("Error", f"cycle: {members}", name=order[0])
    for name in "abc":
        app.remove(name)


def test_references_across_namespaces_can_be_forbidden(app, start):
    start("--no-cross-namespace-refs")
    app.create(sourceRef={"blueprint": {"name": "a", "namespace": "other"}})
    app.deploy(config_map("a"), name="b", dependencies=[{"name": "a", "namespace": "other"}])
    for name in ("app", "b"):
        app.wait("Error", "other/a is refused: noCrossNamespaceRefs is on", name=name)


def test_shards_lead_side_by_side_and_see_each_others_components(api, app, start):
    def shard(name):
        return {"labels": {"shard": name}}

    first, _ = (start(f"--watch-label-selector=shard={each}", elect=True) for each in "ab")
    app.deploy(config_map("base"), name="base", metadata=shard("a"))
    app.deploy(config_map("a"), metadata=shard("b"), dependencies=[{"name": "base"}])
    app.deploy(config_map("none"), name="none", metadata=shard("c"))
    app.wait("Ready")
    uid = api.uid(CONFIG_MAP, "base")
    api.patch(COMPONENT, "base", {"metadata": shard("b")})
    eventually(lambda: first.metric("holdfast_components") == 0, "shard a has let go")
    app.pass_once("base")
    app.update(config_map("base", "2"), name="base")
    eventually(lambda: len(api.names(BLUEPRINT_VERSION)) == 2, "each Component has one version")
    assert api.uid(CONFIG_MAP, "base") == uid
    assert app.status("none") == {"observedGeneration": -1}
    assert not first.logged("dependent changed")[1:]
