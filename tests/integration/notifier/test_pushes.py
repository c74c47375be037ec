"""Push webhooks and commit statuses, with a real Gitea and with the other forges' formats."""

import contextlib
import socket

import yaml

from tests.integration.notifier.test_messages import BAD, commit
from tests.integration.sets.test_rollouts import report_failed
from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, config_map, deployment
from tests.support.gitea import Gitea
from tests.support.launcher import QUICK_LEASE
from tests.support.notifying import TOKEN, Inbox, add_notifier, add_receiver, push, wait_notifier
from tests.support.waiting import eventually


def seldom(url, **spec):
    """A source that only a push can make it ask in time."""
    return {"sourceRef": {"git": {"url": url, "interval": "1h"}}, **spec}


def test_a_push_to_gitea_deploys_and_the_commit_turns_red_and_then_green(
    api, app, start, notifier, closing, tmp_path
):
    gitea = closing(Gitea(tmp_path / "gitea"))
    clone = gitea.repository("Shop")

    def pushed(subject, *objects):
        made = commit(clone, subject, *objects)
        clone.git("push", "origin", "main")
        return made

    def wait_status(made, state):
        def statuses():
            found = gitea.ask("GET", f"repos/ada/Shop/commits/{made}/status")
            return found["state"] == state and found["statuses"]

        return eventually(statuses, f"{made} is {state}")

    first = pushed("Open", config_map("a"))
    path = add_receiver(api)
    add_notifier(api, clone.url, "Gitea", token=gitea.token)
    app.create(**seldom(clone.url))
    start()
    address = f"http://127.0.0.1:{notifier().port('receiver')}{path}"
    hook = {"url": address, "content_type": "json", "secret": TOKEN}
    gitea.ask(
        "POST",
        "repos/ada/Shop/hooks",
        {"type": "gitea", "active": True, "events": ["push"], "config": hook},
    )
    (status,) = wait_status(first, "success")
    assert status["context"] == f"holdfast/here/{api.namespace}"

    second = pushed("Change", config_map("a", "2"))
    app.wait_value("a", "2")
    wait_status(second, "success")

    third = pushed("Add a server", config_map("a", "2"), deployment("web"))
    wait_status(third, "pending")
    report_failed(api, "web")
    (status,) = wait_status(third, "failure")
    assert status["description"] == "Failed for 1 of 1 Component"
    app.report_ready()
    wait_status(third, "success")
    wait_status(second, "success")


def test_a_standby_takes_a_push_for_every_shard_and_no_rejected_revision_is_retried(
    api, app, fleet, forge, start, notifier
):
    repository, path = forge.repository(), add_receiver(api)
    files = {f"{name}/a.yaml": yaml.safe_dump(config_map(name)) for name in "ab"}
    repository.commit(files), fleet.commit("1")
    app.create("a", {"labels": {"shard": "a"}}, **seldom(repository.url, path="a"))
    app.create("b", **seldom(repository.url, path="b", rollbackPolicy="OnFailure"))
    fleet.create(member=seldom(fleet.repository.url))
    start("--watch-label-selector=shard=a"), start("--watch-label-selector=!shard")
    leader, standby = (notifier(config={"leaderElection": QUICK_LEASE}, elect=True) for _ in "12")
    app.wait("Ready", name="a"), app.wait("Ready", name="b"), fleet.wait("Ready")
    eventually(lambda: leader.metric("leader_election_master_status"), "the first one leads")

    changes = {"a/a.yaml": config_map("a", "2"), "b/web.yaml": deployment("web")}
    repository.commit({name: yaml.safe_dump(obj) for name, obj in changes.items()})
    assert push(standby, path, repository.url + ".git") == (202, "polling 127.0.0.1/app\n")
    app.wait_value("a", "2")
    report_failed(api, "web")
    rolled_back = app.wait("Error/RolledBack", name="b")

    polls = forge.polls
    newer = fleet.commit("2")
    assert push(standby, path, "git@public.example.com:app")[0] == 202
    assert push(leader, path, fleet.repository.url)[0] == 202
    fleet.wait("Ready", newer)
    eventually(lambda: forge.polls >= polls + 3, "each shard has asked")
    assert app.status("b")["revision"] == rolled_back["revision"] and not app.image()


def test_what_a_receiver_refuses(api, app, new_namespace, notifier):
    other = new_namespace()
    own, wide = add_receiver(other), add_receiver(other, "wide")
    app.create(**seldom(url := f"https://git.example.com/{api.namespace}"))
    service = notifier("--namespace=", config={"globalReceivers": [f"{other.namespace}/wide"]})
    assert push(service, own, url) == (
        202,
        f"nothing in the namespace {other.namespace} follows this repository\n",
    )
    assert push(service, own, url, "wrong") == push(service, f"{own}-none", url)
    assert push(service, own, url, "wrong", b"{")[0] == 401
    assert push(service, own, url, body=b"{")[0] == 400
    assert push(service, own, url, body=b"[" * 200_000)[0] == 400
    assert push(service, own, url, body=b" " * (4 << 20))[0] == 413
    with contextlib.ExitStack() as stalled:
        for _ in range(40):
            peer = socket.create_connection(("127.0.0.1", service.port("receiver")))
            head = f"POST {own} HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n"
            stalled.enter_context(peer).sendall(head.encode())
        assert {push(service, own, url, "wrong")[0] for _ in range(150)} == {401}
        assert push(service, own, url)[0] == 202
    eventually(
        lambda: 429 in [push(service, own, url)[0] for _ in range(50)], "the rate is limited"
    )
    assert api.names(CONFIG_MAP) == []
    assert push(service, wide, url)[1].startswith("polling")
    eventually(lambda: api.get(CONFIG_MAP, "holdfast-pushes"), "the push is passed on")


def test_a_commit_gets_one_status_for_all_its_components(api, app, forge, inbox, start, notifier):
    repository = forge.repository("team/shop")
    files = {f"{name}/a.yaml": yaml.safe_dump(config_map(name)) for name in "abc"}
    good = repository.commit(files)
    for name in "abc":
        app.create(name, sourceRef={"git": {"url": repository.url, "interval": "1s"}}, path=name)
    start()
    for name in "abc":
        app.wait("Ready", name=name)
    add_notifier(api, f"{inbox.url}/team/shop", "GitHub", "github", "a-token")
    add_notifier(api, inbox.url, "GitLab", "gitlab", "b-token")
    service = notifier()

    def posted(path):
        return [each for each in inbox.taken if each.path == path]

    github, gitlab = "/api/v3/repos/team/shop/statuses/", "/api/v4/projects/team%2Fshop/statuses/"
    (first,) = eventually(lambda: posted(github + good), "GitHub has it")
    assert first.headers["Authorization"] == "Bearer a-token"
    assert (first.body["state"], first.body["description"]) == ("success", "Ready for 3 Components")
    assert eventually(lambda: posted(gitlab + good))[0].headers["PRIVATE-TOKEN"] == "b-token"
    for name in ("github", "gitlab"):
        wait_notifier(api, "Ready", name=name)
    service.stop()

    bad = repository.commit({"b/a.yaml": yaml.safe_dump(BAD)})
    app.wait("Error", name="b")
    mended = repository.commit(files)
    for name in "abc":
        app.wait("Ready", mended, name=name)
    notifier()
    for path, failure in ((github, "failure"), (gitlab, "failed")):
        eventually(
            lambda path=path: posted(path + bad) and posted(path + mended), "both are judged"
        )
        states = [[each.body["state"] for each in posted(path + c)] for c in (good, bad, mended)]
        assert states == [["success"], [failure], ["success"]]
    assert b"perhaps" not in b"".join(each.raw for each in inbox.taken)


def test_only_a_commits_own_failure_makes_it_red_and_a_rollback_leaves_it_so(
    api, app, forge, inbox, start, notifier, holdfast, closing
):
    repository, chat = forge.repository("team/shop"), closing(Inbox())
    files = {f"{name}/a.yaml": yaml.safe_dump(config_map(name)) for name in "ab"}
    good = repository.commit(files)
    source = {"url": repository.url, "interval": "1s"}
    app.create("a", sourceRef={"git": source}, path="a")
    app.create("b", sourceRef={"git": source | {"branch": "main"}}, path="b")
    add_notifier(api, f"{inbox.url}/team/shop", "Gitea", "forge", "a-token")
    add_notifier(api, f"{inbox.url}/team/shpo", "Gitea", "typo", "a-token")
    add_notifier(api, chat.url)
    start(), notifier()

    def states(made):
        return [each.body["state"] for each in inbox.taken if each.path.endswith(made)]

    eventually(lambda: "success" in states(good), "it is green")
    wait_notifier(api, "UnknownRepository", name="typo")
    api.patch(COMPONENT, "b", {"spec": {"sourceRef": {"git": {"branch": "nope"}}}})
    assert "Failed: main" not in chat.wait_events(("Failed", "b"))["text"]
    api.patch(COMPONENT, "b", {"spec": {"sourceRef": {"git": {"branch": "main"}}}})
    chat.wait_events(("Failed", "b"), ("Recovered", "b"))

    bad = repository.commit({"b/web.yaml": yaml.safe_dump(deployment("web"))})
    report_failed(api, "web")
    eventually(lambda: "failure" in states(bad), "it is red")
    assert holdfast("rollback", "b")[0] == holdfast("suspend", "b")[0] == 0
    later = repository.commit({"a/a.yaml": yaml.safe_dump(config_map("a", "2"))})
    eventually(lambda: "success" in states(later), "the next commit is judged")
    assert "failure" not in states(good) and "success" not in states(bad)


def test_a_repository_that_the_forge_refuses_delays_no_other(
    api, app, forge, inbox, start, notifier
):
    for name in ("gone", "shop"):
        repository = forge.repository(f"team/{name}")
        commit(repository, "Open", config_map(name))
        app.create(name, sourceRef={"git": {"url": repository.url, "interval": "1s"}})
    inbox.unknown = "/gone/"
    add_notifier(api, inbox.url, "Gitea", token="a-token")
    start(), notifier()
    wait_notifier(api, "DeliveryFailed", "for 127.0.0.1/team/gone, it answers HTTP 404")
    made = commit(repository, "Change", config_map("shop", "2"))
    eventually(lambda: any(each.path.endswith(made) for each in inbox.taken), "it is posted")
    wait_notifier(api, "DeliveryFailed", "team/gone")
    inbox.unknown = None
    wait_notifier(api, "Ready")
