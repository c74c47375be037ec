import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common.kube.labels import Selector
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.apply.fields import parse_paths, with_live_values
from holdfast_component_reconciler.apply.fights import Fight
from holdfast_component_reconciler.health.kstatus import assess
from holdfast_component_reconciler.stages import dependencies


def conditions(**states):
    return {"conditions": [{"type": name, "status": each} for name, each in states.items()]}


SET = {"replicas": 1, "readyReplicas": 1, "currentReplicas": 1, "currentRevision": "a"}
STUCK = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
CRASHING = {"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}


@pytest.mark.parametrize(
    ("kind", "status", "verdict"),
    [
        ("v1 ConfigMap", {}, "Current"),
        ("a.b/v1 Thing", "not a mapping", "Current"),
        ("a.b/v1 Thing", {"observedGeneration": 1}, "InProgress"),
        ("a.b/v1 Thing", conditions(Ready="False"), "InProgress"),
        ("a.b/v1 Thing", conditions(Ready="True", Reconciling="True"), "InProgress"),
        ("a.b/v1 Thing", conditions(Stalled="True"), "Failed"),
        ("apps/v1 Deployment", {}, "InProgress"),
        ("apps/v1 Deployment", {"conditions": [STUCK]}, "Failed"),
        ("apps/v1 StatefulSet", {**SET, "updateRevision": "a"}, "Current"),
        ("apps/v1 StatefulSet", {**SET, "updateRevision": "b"}, "InProgress"),
        ("apps/v1 DaemonSet", {}, "InProgress"),
        ("apps/v1 DaemonSet", {"observedGeneration": 2, "desiredNumberScheduled": 0}, "Current"),
        ("batch/v1 Job", {"active": 1}, "InProgress"),
        ("batch/v1 Job", conditions(Complete="True"), "Current"),
        ("batch/v1 Job", conditions(Failed="True"), "Failed"),
        ("v1 Pod", {"containerStatuses": [CRASHING]}, "Failed"),
        ("v1 Pod", conditions(Ready="True"), "Current"),
        ("v1 PersistentVolumeClaim", {"phase": "Pending"}, "InProgress"),
        ("apiregistration.k8s.io/v1 APIService", conditions(Available="False"), "InProgress"),
    ],
)
def test_readiness(kind, status, verdict):
    header = dict(zip(("apiVersion", "kind"), kind.split(), strict=True))
    found = assess({**header, "metadata": {"generation": 2}, "status": status})
    assert found.status == verdict and bool(found.why) != found.ready


def test_ignored_fields_take_their_live_values():
    def obj(image, **data):
        return {
            "items": [{"name": "a", "image": image}, {"name": "b", "image": image}],
            "data": data,
        }

    paths = parse_paths("items[name=b].image, data['x.y'], data.gone, no.such.field")
    manifest = obj("ours", **{"x.y": 1, "gone": 1, "kept": 1})
    result = with_live_values(manifest, obj("theirs", **{"x.y": 2, "kept": 2}), paths)
    assert [each["image"] for each in result["items"]] == ["ours", "theirs"]
    assert result["data"] == {"x.y": 2, "kept": 1} and manifest["data"]["x.y"] == 1


@pytest.mark.parametrize("text", ["/spec/replicas", "a[0]", "a b", "kind", "metadata.labels"])
def test_paths_that_cannot_be_ignored(text):
    with pytest.raises(ValueError, match=r"is not a path|cannot be ignored"):
        parse_paths(text)


def test_a_fight_slows_down_and_is_forgotten_after_a_calm():
    fight, now, waits = Fight(), 1000.0, []
    for _ in range(13):
        waits.append(fight.wait(now))
        now += waits[-1]
        fight.note_repair(now)
    assert waits == [0, 0, 0, 0, 0, 10, 20, 40, 80, 160, 320, 600, 600]
    fight.note_repair(now + 700)
    assert fight.wait(now + 700) == 0


@given(st.dictionaries(st.integers(0, 5), st.sets(st.integers(0, 5))))
def test_any_graph_of_dependencies_can_be_deleted(graph):
    while graph:
        free = [
            key
            for key in graph
            if not dependencies.holders(
                key, [e for e in graph if key in graph[e]], lambda each: graph.get(each, ())
            )
        ]
        assert free
        del graph[free[0]]


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        *[
            (each, True)
            for each in ("", "a=1", "a==1, !b", "a in (1, 2)", "b!=1", "b notin (1)", "a")
        ],
        *[(each, False) for each in ("a=2", "!a", "a=1,b", "a notin (1)", "a=")],
    ],
)
def test_label_selectors(text, matches):
    assert Selector.parse(text).matches({"a": "1"}) is matches


def test_secret_values_are_hidden_in_every_form_that_programs_echo():
    redactor = Redactor()
    redactor.add({"key": 'pass"word-1', "port": 5432, "on": True, "short": "a"})
    message = 'key: pass"word-1, "pass\\"word-1", cGFzcyJ3b3JkLTE=, 5432 of 154321, a True'
    assert redactor(message) == 'key: ***, "***", ***, *** of 154321, a True'
