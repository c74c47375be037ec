"""Reading edits from managedFields, and taking fields over."""

import pytest

from holdfast_component_reconciler.api.names import IGNORE_FIELDS, OPERATOR, PAUSED
from holdfast_component_reconciler.ssa import drift, field_managers, field_owners
from holdfast_component_reconciler.ssa.paths import parse_paths

APP, PORT = 'k:{"name":"app"}', 'k:{"port":80,"protocol":"TCP"}'


def entry(manager, *paths, operation="Update", **more):
    """Steps of a path are separated by spaces."""
    fields = {}
    for path in paths:
        place = fields
        for step in path.split():
            place = place.setdefault(step if step == "." or step[1:2] == ":" else f"f:{step}", {})
    header = {"manager": manager, "operation": operation, "apiVersion": "v1"}
    return {**header, "fieldsType": "FieldsV1", "fieldsV1": fields, **more}


def ours(*paths):
    return entry(OPERATOR, *paths, operation="Apply")


def thing(spec, *entries):
    metadata = {"name": "a", "managedFields": list(entries)} if entries else {"name": "a"}
    return {"apiVersion": "v1", "kind": "Thing", "metadata": metadata, "spec": spec}


def live_thing(spec, owned):
    return thing(spec, ours("spec other", *(f"spec {each}" for each in owned)))


def app(**fields):
    return {"name": "app", **fields}


@pytest.mark.parametrize(
    ("wanted", "live", "owned", "edits"),
    [
        pytest.param(1, 1, ["x"], [], id="untouched"),
        pytest.param("1000m", "1", ["x"], [], id="rewritten by the server"),
        pytest.param(1, 2, [], ["x"], id="changed"),
        pytest.param(1, None, [], ["x"], id="removed"),
        pytest.param(1, 1, [], [], id="changed and changed back"),
        pytest.param(0, 3, [], ["x"], id="zero is a value"),
        pytest.param(False, True, [], ["x"], id="false is a value"),
        pytest.param(False, None, [], [], id="false left out"),
        pytest.param({}, None, [], [], id="empty mapping left out"),
        pytest.param(None, 3, [], [], id="null"),
        pytest.param({"a": 1}, {"a": 1, "b": 2}, ["x a"], [], id="default"),
        pytest.param({"a": 1, "b": 1}, {"a": 1, "b": 2}, ["x a"], ["x.b"], id="nested"),
        pytest.param({"a": 1}, None, [], ["x"], id="mapping removed"),
        pytest.param(["a"], ["a", "injected"], ["x"], [], id="atomic list admitted"),
        pytest.param(["a"], ["a", "b"], [], ["x"], id="atomic list extended"),
        pytest.param(["a", "b"], ["b", "a"], [], ["x"], id="atomic list reordered"),
        pytest.param(["a"], ["b", "a"], ['x v:"a"'], [], id="set extended"),
        pytest.param(["a", "b"], ["a"], ['x v:"a"'], ["x[1]"], id="set reduced"),
        pytest.param([app(v=1)], [{"name": "car"}, app(v=2)], [f"x {APP} v"], [], id="sidecar"),
        pytest.param([app(v=1)], [app(v=2)], [f"x {APP} name"], ["x[0].v"], id="item changed"),
        pytest.param([app(), {"name": "b"}], [app()], [f"x {APP} name"], ["x[1]"], id="item gone"),
        pytest.param(
            [{"port": 80, "to": 1}],
            [{"port": 80, "protocol": "TCP", "to": 2}],
            [f"x {PORT} port"],
            ["x[0].to"],
            id="key with a default",
        ),
    ],
)
def test_edited_fields(wanted, live, owned, edits):
    found = drift.edited_fields(
        thing({"x": wanted}), live_thing({} if live is None else {"x": live}, owned)
    )
    assert [each.path for each in found] == [f"spec.{each}" for each in edits]


@pytest.mark.parametrize(("value", "edits"), [(1, []), (2, ["spec.x"])])
def test_without_managed_fields_values_are_compared(value, edits):
    found = drift.edited_fields(thing({"x": 1}), thing({"x": value, "default": 1}))
    assert [each.path for each in found] == edits


@pytest.mark.parametrize(
    ("wanted", "live", "owned", "sent"),
    [
        ({"ca": ""}, {"ca": "pem"}, [], {}),
        ({"rules": []}, {"rules": ["aggregated"]}, [], {}),
        ({"ca": ""}, {}, [], {"ca": ""}),
        ({"ca": ""}, {"ca": "what we set before"}, ["ca"], {"ca": ""}),
        ({"ca": "ours"}, {"ca": "pem"}, [], {"ca": "ours"}),
        ({"tls": {"crt": ""}, "y": 1}, {"tls": {"crt": "pem"}}, ["y"], {"y": 1}),
        ({"replicas": 0}, {"replicas": 3}, [], {"replicas": 0}),
        ({"on": False}, {"on": True}, [], {"on": False}),
        ({"x": [app(ca="")]}, {"x": [app(ca="pem")]}, [f"x {APP} name"], {"x": [app()]}),
    ],
)
def test_placeholders_that_others_filled_in_are_not_sent(wanted, live, owned, sent):
    left = drift.without_placeholders(thing(wanted), live_thing(live, owned))
    assert left.get("spec", {}) == sent


@pytest.mark.parametrize(
    ("theirs", "ignored", "added"),
    [
        (entry("kubectl-edit", "spec y"), "", ["spec.y"]),
        (entry("kubectl", "spec y", operation="Apply"), "", ["spec.y"]),
        (
            entry("kubectl-label", "metadata labels .", "metadata labels a"),
            "",
            ["metadata.labels.a"],
        ),
        (entry("kubectl", "spec x", operation="Apply"), "", []),
        (entry("operator", "spec y"), "", []),
        (entry("kubectl-edit", "status y", subresource="status"), "", []),
        (entry("kubectl-patch", 'metadata finalizers v:"a"'), "", []),
        (entry("kubectl-patch", 'metadata ownerReferences k:{"uid":"a"}'), "", []),
        (entry("kubectl-annotate", f"metadata annotations {PAUSED}"), "", []),
        (entry("kubectl-annotate", f"metadata annotations {IGNORE_FIELDS}"), "", []),
        (
            entry(
                "kubectl-rollout",
                "spec template metadata annotations .",
                "spec template metadata annotations kubectl.kubernetes.io/restartedAt",
            ),
            "",
            [],
        ),
        (entry("kubectl-edit", "spec y", "spec z"), "spec.y", ["spec.z"]),
        (entry("kubectl-set", f"spec list {APP} v"), "spec.list[name=app].v", []),
        (
            entry("kubectl-set", f"spec list {APP} v"),
            "spec.list[name=b].v",
            ['spec.list[{"name":"app"}].v'],
        ),
    ],
)
def test_what_kubectl_added(theirs, ignored, added):
    found = drift.added_by_kubectl(thing({}, ours("spec x"), theirs), parse_paths(ignored))
    assert found == [(each, theirs["manager"]) for each in added]


FINALIZER = 'metadata finalizers v:"a"'


@pytest.mark.parametrize(
    ("theirs", "from_kubectl", "after"),
    [
        (entry(OPERATOR, "spec y"), False, [ours("spec x", "spec y")]),
        (entry("kubectl-edit", "spec y"), True, [ours("spec x", "spec y")]),
        (entry("kubectl-edit", "spec y"), False, None),
        (entry("operator", "spec y"), True, None),
        (entry("kubectl", "spec replicas", subresource="scale"), True, None),
        (entry("kubectl-edit", FINALIZER, "spec ignored"), True, None),
        (
            entry("kubectl-edit", "spec y", "spec ignored", FINALIZER),
            True,
            [ours("spec x", "spec y"), entry("kubectl-edit", "spec ignored", FINALIZER)],
        ),
    ],
)
def test_fields_are_taken_over_once(theirs, from_kubectl, after):
    bystander, ignored = entry("bystander", "spec z"), parse_paths("spec.ignored")
    taken = field_managers.taken_over(
        thing({}, ours("spec x"), theirs, bystander), ignored, from_kubectl=from_kubectl
    )
    assert taken == (after and [*after, bystander])
    if taken:
        assert (
            field_managers.taken_over(thing({}, *taken), ignored, from_kubectl=from_kubectl) is None
        )


def test_each_edit_is_blamed_on_the_owner_of_its_field():
    wanted = {"x": 1, "gone": 1, "whole": {"a": 1}, "list": [{"name": "app", "image": "1"}]}
    live = {"x": 2, "whole": {"a": 2}, "list": [{"name": "app", "image": "2"}]}
    entries = [
        ours(f"spec list {APP} .", f"spec list {APP} name"),
        entry("agrees", "spec x", time="2030-01-02T00:00:00Z"),
        entry("editor", "spec x", "spec whole", time="2030-01-01T00:00:00Z"),
        entry("updater", f"spec list {APP} image", time="2030-01-01T00:00:00Z"),
        entry("latest", "metadata annotations a", 'spec list k:{"name":"b"}', time="2031"),
    ]
    assert field_owners.in_words(drift.edited_fields(thing(wanted), thing(live, *entries))) == (
        "editor changed spec.x, spec.whole.a; someone changed spec.gone; "
        "updater changed spec.list[0].image"
    )


@pytest.mark.parametrize("name", ["restart-on", "keep", "allow-delete", "prune-in-use"])
def test_annotations_that_users_set_for_holdfast_are_no_drift(name):
    theirs = entry("kubectl-annotate", f"metadata annotations holdfast.dev/{name}")
    live = thing({}, ours("spec x"), theirs)
    assert drift.added_by_kubectl(live, []) == []
    assert field_managers.taken_over(live, [], from_kubectl=True) is None
