"""Which changes to the answers that templates got are a reason to render again."""

import pytest

from holdfast_component_reconciler.api.names import OWNER_ID
from holdfast_component_reconciler.api.revision import Content
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import lookups
from holdfast_component_reconciler.render.functions import TemplateFunctions
from tests.unit.component_reconciler.builders import (
    api_service,
    component,
    crd,
    obj,
    rendered,
)

OWN = rendered(
    [
        obj("Secret", "own"),
        obj("Secret", "far", "made"),
        obj("Deployment", "web"),
        obj("StatefulSet", "db", body={"spec": {"volumeClaimTemplates": [obj("Pod", "data")]}}),
        obj("Service", "web"),
        obj("CronJob", "nightly"),
        crd(),
        api_service(),
    ]
)
SECRET = ["lookup", "v1", "Secret", "home", "theirs"]


def answered(call, answer, **spec):
    functions = TemplateFunctions(component(**spec), Status(), clusters=None)
    functions.asked.append((call, answer))
    return functions


async def is_news(call, before, after, **spec):
    recorded = lookups.record(answered(call, before, **spec), OWN)
    content = Content("inputs", "home", None, recorded, (), OWN)
    return not await lookups.still_hold(content, answered(call, after, **spec))


def live(kind, name, namespace="home", body=None, **metadata):
    found = obj(kind, name, namespace, body)
    return found | {"metadata": found["metadata"] | metadata}


def child(kind, parent_kind, parent, namespace="home"):
    reference = {
        "apiVersion": obj(parent_kind, parent)["apiVersion"],
        "kind": parent_kind,
        "name": parent,
    }
    return live(kind, f"{parent}-x1", namespace, ownerReferences=[reference])


@pytest.mark.parametrize(
    ("found", "news"),
    [
        (live("Secret", "own"), False),
        (live("Secret", "far", "made"), False),
        (live("Secret", "old", annotations={OWNER_ID: "cluster/home/app"}), False),
        (live("Component", "app"), False),
        (child("ReplicaSet", "Deployment", "web"), False),
        (child("Pod", "ReplicaSet", "web-5d8f"), False),
        (child("Pod", "StatefulSet", "db"), False),
        (child("Pod", "Job", "nightly-2901"), False),
        (child("Job", "CronJob", "nightly"), False),
        (live("Endpoints", "web"), False),
        (live("PersistentVolumeClaim", "data-db-0"), False),
        (live("PersistentVolumeClaim", "other-db-0"), True),
        (live("Secret", "theirs"), True),
        (live("Secret", "own", "elsewhere"), True),
        (live("ConfigMap", "own"), True),
        (live("Secret", "theirs", annotations={OWNER_ID: "cluster/home/other"}), True),
        (live("Component", "other"), True),
        (live("Pod", "web"), True),
        (child("Pod", "ReplicaSet", "web-api-5d8f"), True),
        (child("Pod", "StatefulSet", "db", "elsewhere"), True),
    ],
)
async def test_only_the_objects_of_others_are_news_as_they_come_and_go(found, news):
    where, name = (
        [found["apiVersion"], found["kind"], found["metadata"]["namespace"]],
        found["metadata"]["name"],
    )
    for call, without, with_it in (
        (["lookup", *where, name], {}, found),
        (["lookup", *where, ""], {"items": []}, {"items": [found]}),
        (["lookupList", *where, "a=b"], [], [found]),
    ):
        assert await is_news(call, without, with_it) is news
        assert await is_news(call, with_it, without) is news


@pytest.mark.parametrize(("name", "news"), [("made", False), ("elsewhere", True)])
async def test_a_namespace_that_is_made_for_its_objects_is_no_news(name, news):
    call = ["lookup", "v1", "Namespace", "", name]
    assert await is_news(call, {}, obj("Namespace", name)) is news


@pytest.mark.parametrize(
    ("after", "news"),
    [
        (live("Secret", "theirs", resourceVersion="2"), False),
        (live("Secret", "theirs", body={"data": {"a": "Yg=="}}, resourceVersion="2"), True),
        (live("Secret", "theirs", labels={"a": "b"}, resourceVersion="2"), True),
    ],
)
async def test_a_resource_version_alone_is_no_news(after, news):
    assert await is_news(SECRET, live("Secret", "theirs", resourceVersion="1"), after) is news


@pytest.mark.parametrize(
    ("change", "news"), [({"lastHeartbeatTime": "2"}, False), ({"status": "False"}, True)]
)
async def test_a_nodes_heartbeat_is_no_news(change, news):
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": "1"}
    before, after = (
        obj("Node", "n", body={"status": {"conditions": [each]}})
        for each in (ready, ready | change)
    )
    assert await is_news(["lookup", "v1", "Node", "", "n"], before, after) is news


def capabilities(*apis, version="v1.30.1", failed=()):
    return {"version": version, "apis": ["v1", *apis], "failed": list(failed)}


@pytest.mark.parametrize(
    ("asked", "asks_version", "after", "news"),
    [
        (["a.io/v1"], False, capabilities("a.io/v1"), True),
        (["a.io/v1"], False, capabilities("b.io/v1"), False),
        (["a.io/v1"], False, capabilities(failed=["b.io/v1"]), False),
        (["*"], False, capabilities("b.io/v1"), True),
        (["*"], False, capabilities("example.com/v1", "example.com/v1/Widget"), False),
        (["example.com/v1/Gadget"], False, capabilities("example.com/v1/Gadget"), True),
        (["*"], False, capabilities("metrics.example.com/v1"), False),
        (["*"], False, capabilities(failed=["metrics.example.com/v1"]), False),
        ([], True, capabilities(version="v1.31.0"), True),
        ([], True, capabilities(version="v1.30.2"), False),
        ([], False, capabilities(version="v1.31.0"), False),
    ],
)
async def test_only_the_apis_of_others_that_a_chart_asked_about_are_news(
    asked, asks_version, after, news
):
    assert await is_news(["capabilities", asked, asks_version], capabilities(), after) is news


async def test_a_failed_discovery_is_an_error_and_no_change():
    call = ["capabilities", ["a.io/v1/A"], False]
    with pytest.raises(ComponentError, match=r"a\.io/v1, whose discovery fails"):
        await is_news(call, capabilities("a.io/v1", "a.io/v1/A"), capabilities(failed=["a.io/v1"]))


@pytest.mark.parametrize(("api", "news"), [("example.com/v1", False), ("a.io/v1", True)])
async def test_its_own_api_resources_are_no_news(api, news):
    after = [{"GroupVersion": api, "APIResources": [{"Kind": "Widget"}]}]
    assert await is_news(["apiResources"], [], after) is news


@pytest.mark.parametrize("call", [["lookupWithKubeConfig", "kubeconfig"], ["localLookup"]])
async def test_an_object_of_the_same_name_in_another_cluster_is_news(call):
    call = [call[0], "v1", "Secret", "home", "own", *call[1:]]
    remote = {"kubeConfig": {"secretRef": {"name": "remote"}}}
    assert await is_news(call, {}, live("Secret", "own"), **remote)


@pytest.mark.parametrize(
    ("call", "answer", "finds"),
    [
        (SECRET, live("Secret", "theirs"), True),
        (SECRET, {}, False),
        (["lookupList", "v1", "Secret", "home", ""], [live("Secret", "own")], False),
        (["kubernetesVersion"], {"Major": "1"}, False),
    ],
)
def test_whether_a_render_depends_on_an_object_of_others(call, answer, finds):
    assert lookups.finds_objects(lookups.record(answered(call, answer), OWN)) is finds


def test_the_record_holds_no_value_that_was_looked_up():
    secret = live("Secret", "theirs", body={"data": {"password": "aHVudGVyMg=="}})
    (recorded,) = lookups.record(answered(SECRET, secret), OWN)
    assert recorded.call == SECRET and "aHVudGVyMg" not in repr(recorded)
