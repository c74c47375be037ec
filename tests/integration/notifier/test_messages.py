"""What a Notifier tells, with both services running."""

import base64
import hmac

import yaml

from tests.integration.sets.test_rollouts import report_failed
from tests.support.api import CONFIG_MAP, SECRET
from tests.support.data import CLAIM, claim
from tests.support.deployed import COMPONENT, Deployer, config_map, deployment
from tests.support.launcher import QUICK_LEASE
from tests.support.notifying import NOTIFIER, Inbox, add_notifier, wait_notifier
from tests.support.sets import STAGES, waves_of
from tests.support.waiting import eventually

BAD = config_map("bad") | {"immutable": "perhaps"}


def from_git(repository, **spec):
    return {"sourceRef": {"git": {"url": repository.url, "interval": "1s"}}, **spec}


def commit(repository, subject, *objects):
    return repository.commit({"all.yaml": yaml.safe_dump_all(objects)}, subject)


def test_a_failure_its_rollback_and_the_recovery_are_each_told_once(
    api, app, forge, inbox, start, notifier, holdfast
):
    key = b"k" * 24
    add_notifier(api, f"{inbox.url}/hook", token=f"whsec_{base64.b64encode(key).decode()}")
    good = commit(repository := forge.repository(), "Open the shop", config_map("a"))
    app.create(**from_git(repository, rollbackPolicy="OnFailure"))
    start(), notifier()
    app.wait("Ready")
    bad = commit(repository, "Add a web server\n\nAnd more", config_map("a"), deployment("web"))
    report_failed(api, "web")
    told = inbox.wait_events(("Failed", "app"), ("RolledBack", "app"))
    assert told["title"] == f"Component {api.namespace}/app was rolled back on here"
    assert f'Failed: main {bad[:12]} "Add a web server" by Holdfast' in told["text"]
    assert f'Runs: main {good[:12]} "Open the shop" by Holdfast' in told["text"]
    assert (
        "Deployment" in told["text"]
        and f"holdfast reconcile app -n {api.namespace}" in told["text"]
    )
    _, headers, raw, _ = inbox.taken[-1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + raw
    assert (
        headers["webhook-signature"]
        == f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
    )
    assert "Add a web server" in holdfast("history", "app")[1]

    commit(repository, "Mend it", config_map("a", "2"))
    inbox.wait_events(("Failed", "app"), ("RolledBack", "app"), ("Recovered", "app"))


def test_nothing_is_lost_or_repeated_across_restarts_and_a_failover(
    api, app, inbox, start, notifier
):
    def replica():
        return notifier(config={"leaderElection": QUICK_LEASE}, elect=True)

    add_notifier(api, inbox.url)
    app.deploy(BAD), app.deploy(config_map("b"), name="other")
    start()
    first = replica()
    inbox.wait_events(told := ("Failed", "app"))
    wait_notifier(api, "Ready", waiting=0)
    first.stop()

    app.wait("Ready", name="other")
    app.publish(BAD, name="other")
    app.wait("Error", name="other")
    app.update(config_map("b", "2"), name="other")
    inbox.refusal = 500, {}
    leader = replica()
    wait_notifier(api, "DeliveryFailed", "HTTP 500", waiting=2)
    standby = replica()
    app.remove("other")  # so that only the ledger still knows
    leader.kill()
    inbox.refusal = None
    missed = ("Failed", "other"), ("Recovered", "other")
    inbox.wait_events(told, *missed)
    app.update(config_map("a"))
    inbox.wait_events(told, *missed, ("Recovered", "app"))
    assert standby.metric("holdfast_deliveries_total", result="sent") == 3


def test_approval_retained_data_deployments_and_drift(api, app, inbox, start, notifier, closing):
    everything = closing(Inbox())
    add_notifier(api, inbox.url)
    add_notifier(api, everything.url, name="all", events=["Deployed", "Drift"])
    app.deploy(config_map("a"), claim("data"), wait=False)
    start(), notifier()
    app.wait("Ready")
    everything.wait_events(("Deployed", "app"))
    api.patch(CONFIG_MAP, "a", {"data": {"v": "edited"}})
    assert "ConfigMap" in everything.wait_events(("Deployed", "app"), ("Drift", "app"))["text"]

    api.patch(CLAIM, "data", {"spec": {"volumeName": "somewhere"}})
    api.patch(CLAIM, "data", {"status": {"phase": "Bound"}}, "status")
    app.update(config_map("a"))
    assert "holdfast prune app" in inbox.wait_events(("Retained", "app"))["text"]
    app.edit(approvalPolicy="Manual")
    app.publish(config_map("a", "2"))
    told = inbox.wait_events(("Retained", "app"), ("AwaitingApproval", "app"))
    assert "1 to change" in told["text"] and "holdfast approve app" in told["text"]


def test_a_burst_is_one_summary_and_a_notifier_hears_only_its_own(
    api, app, new_namespace, inbox, start, notifier, closing
):
    other, chosen, everywhere = new_namespace(), closing(Inbox()), closing(Inbox())
    for at in range(12):
        app.deploy(BAD, name=f"app{at}", metadata={"labels": {"team": f"t{at}"}})
    Deployer(other).deploy(BAD, name="elsewhere", metadata={"labels": {"team": "t0"}})
    start(), start(f"--namespace={other.namespace}")
    for name in api.names(COMPONENT):
        app.wait("Error", name=name)
    Deployer(other).wait("Error", name="elsewhere")
    selector = {"matchLabels": {"team": "t0"}}
    add_notifier(api, inbox.url)
    add_notifier(api, chosen.url, name="chosen", selector=selector)
    add_notifier(api, everywhere.url, name="all", selector=selector)
    notifier("--namespace=", config={"globalNotifiers": [f"{api.namespace}/all"]})
    chosen.wait_events(("Failed", "app0"))
    eventually(lambda: len(everywhere.events()) == 2 and inbox.taken, "all have been told")
    assert {name for _, name in everywhere.events()} == {"app0", "elsewhere"}
    (summary,) = inbox.taken
    assert summary.body["title"] == "12 changes on here: 12 failed"
    assert "and 2 more" in summary.body["text"] and len(summary.body["events"]) == 12


def test_a_set_speaks_for_its_members(api, fleet, inbox, start, notifier):
    add_notifier(api, inbox.url)
    good = fleet.commit("good")
    fleet.create(waves=waves_of(*STAGES))
    start(), notifier()
    fleet.wait("Ready")
    bad = fleet.commit("bad", BAD)
    told = inbox.wait_events(("Failed", "shop"))
    assert f'Failed: main {bad[:12]} "Say bad"' in told["text"] and "shop-dev" in told["text"]
    assert f'Runs: main {good[:12]} "Say good"' in told["text"] and "why set/shop" in told["text"]
    fleet.commit("mended")
    inbox.wait_events(("Failed", "shop"), ("Recovered", "shop"))


def test_after_its_rollout_each_member_of_a_set_speaks_for_itself(
    api, fleet, inbox, start, notifier, holdfast
):
    add_notifier(api, inbox.url)
    fleet.commit("1")
    fleet.create(waves=waves_of(*STAGES))
    start(), notifier()
    fleet.wait("Ready")
    fleet.wait("Ready", fleet.commit("2"))
    told = []
    for name in ("shop-dev", "shop-prod"):
        limit = {"metadata": {"annotations": {"holdfast.dev/prune-limit": "perhaps"}}}
        api.patch(COMPONENT, name, limit)
        inbox.wait_events(*(told := [*told, ("Failed", name)]))
    assert holdfast("rollback", "shop-staging")[0] == 0
    assert '"Say 2"' in inbox.wait_events(*told, ("RolledBack", "shop-staging"))["text"]


def test_a_silent_receiver_delays_no_other_and_retry_after_is_obeyed(
    api, app, inbox, start, notifier, closing
):
    silent = closing(Inbox())
    silent.awake.clear()
    for at in range(20):
        add_notifier(api, silent.url, name=f"silent{at}")
    add_notifier(api, inbox.url, "Slack")
    inbox.refusal = 429, {"Retry-After": "3"}
    app.deploy(BAD)
    start()
    service = notifier(config={"sendTimeout": "2m"})
    wait_notifier(api, "RateLimited", waiting=1)
    eventually(lambda: len(silent.seen) == 20, "all the others hang")
    service.kill()  # the wait outlasts it
    inbox.refusal = None
    notifier(config={"sendTimeout": "2m"})
    wait_notifier(api, "Ready", waiting=0)
    assert len(inbox.taken) == 1 and inbox.seen[-1].at - inbox.seen[-2].at >= 3


def test_a_slip_is_in_the_condition_and_the_address_is_not(
    api, app, inbox, start, notifier, holdfast
):
    app.deploy(BAD)
    start()
    service = notifier("--log-level=debug")
    api.create(NOTIFIER, "chat", {"type": "Discord", "secretRef": {"name": "chat"}})
    wait_notifier(api, "InvalidSecret", "does not exist")
    assert "Notifier" in holdfast("doctor")[1]
    for at, (data, reason, told) in enumerate(
        [
            ({"url": inbox.url}, "InvalidSecret", "has no key address"),
            ({"address": "chat/planted-path"}, "InvalidSecret", "no http(s) URL"),
            ({"address": "http://127.0.0.1:1/planted-path"}, "DeliveryFailed", "cannot connect"),
            ({"address": f"{inbox.url}/planted-path", "ca.crt": "x"}, "InvalidSecret", "ca.crt"),
        ]
    ):
        api.create(SECRET, f"s{at}", stringData=data)
        api.create(NOTIFIER, f"n{at}", {"type": "Teams", "secretRef": {"name": f"s{at}"}})
        wait_notifier(api, reason, told, f"n{at}")
    inbox.refusal = 302, {"Location": f"{inbox.url}/elsewhere"}
    api.create(SECRET, "chat", stringData={"address": f"\ufeff{inbox.url}/planted-path\r\n"})
    wait_notifier(api, "DeliveryFailed", "a redirect is not followed")
    assert {each.path for each in inbox.seen} == {"/planted-path?wait=true"}
    assert "planted" not in service.output() + str(api.list(NOTIFIER))
