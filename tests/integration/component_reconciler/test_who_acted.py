"""History, Events and metrics name who has done what, and to which Component."""

import json

import pytest

from holdfast_cli.main import main
from tests.support.deployed import COMPONENT, config_map
from tests.support.waiting import eventually

EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def test_history_and_events_name_the_user_and_a_name_counts_once(
    api, app, start, holdfast, tmp_path
):
    kubeconfig = api.plane.write_kubeconfig(
        tmp_path / "ada", token=api.token_with("ada", EVERYTHING)
    )
    ada = f"system:serviceaccount:{api.namespace}:ada"

    def as_ada(*arguments):
        assert main([*arguments, f"--kubeconfig={kubeconfig}", "-n", api.namespace]) == 0

    app.deploy(config_map("a"))
    start()
    app.wait("Ready")
    app.edit(approvalPolicy="Manual")
    app.publish(config_map("a", "2"))
    number = app.wait("Pending/AwaitingApproval")["plan"]["revision"]
    as_ada("approve", "app", "--yes")
    as_ada("rollback", "app")
    as_ada("suspend", "app")
    app.edit(suspend=False)
    app.wait("Ready")
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    actions = json.loads(holdfast("history", "app", "-ojson")[1])["actions"]
    assert [(each["verb"], each["user"]) for each in reversed(actions)] == [
        *(("approve", ada), ("rollback", ada), ("suspend", ada)),
        *(("resume", ""), ("suspend", "")),
    ]
    api.wait_event("app", "ApprovedBy", f"{ada} approved revision {number}")
    api.wait_event("app", "RolledBackBy", ada)


def test_a_name_counts_for_what_its_owner_asked_and_outlasts_anothers(api, app, start):
    app.deploy(config_map("a"))
    start()
    for value in "23":
        app.wait("Ready")
        app.publish(config_map("a", value))
        app.wait_value("a", value)
    first, second, _ = sorted(entry["revision"] for entry in app.wait("Ready")["history"])

    def recorded(asked, target, **names):
        annotations = {
            f"acted-by.holdfast.dev/{verb}": f"0 {asked} {who}" for verb, who in names.items()
        }
        annotations["acted-by.holdfast.dev/rollback"] = f"{asked} {target} ada"
        annotations["holdfast.dev/rollback-to"] = str(target)
        patch = {"metadata": {"annotations": annotations}, "spec": {"suspend": bool(names)}}
        api.patch(COMPONENT, "app", patch)
        eventually(
            lambda: any(a.get("revision") == target for a in app.status().get("actions", ()))
        )
        return [(each["verb"], each.get("user")) for each in app.status()["actions"]]

    assert recorded(second, first) == [("rollback", None)]
    assert set(recorded(second, second, suspend="bob")[:2]) == {
        ("rollback", "ada"),
        ("suspend", "bob"),
    }


@pytest.mark.parametrize("by_name", [True, False])
def test_a_metric_names_each_component_unless_it_is_turned_off(api, app, start, by_name):
    app.deploy(config_map("a") | {"immutable": "perhaps"})
    service = start(config={"metricsByName": by_name})
    eventually(lambda: service.metric("holdfast_components_failed"), "it has failed")
    labels = {"exported_namespace": api.namespace, "name": "app", "state": "Error"}
    if by_name:
        assert service.metric("holdfast_component_state", **labels) == 1
    else:
        with pytest.raises(KeyError):
            service.metric("holdfast_component_state", **labels)


def test_a_failure_is_written_once_however_often_it_is_retried(api, app, start, proxy):
    app.deploy(files={"a.yaml": "a: ["})
    start(via=proxy)
    assert app.wait("Error")["lastFailure"]
    writes, tries = (len(proxy.seen(p)) for p in ("PUT .*/status", "GET .*/components/app"))
    eventually(lambda: len(proxy.seen("GET .*/components/app")) >= tries + 2, "it is retried")
    assert len(proxy.seen("PUT .*/status")) == writes
