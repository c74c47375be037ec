"""Helm's hooks, with the real Job controller."""

import signal

import pytest
import yaml

from tests.support.api import CONFIG_MAP, SECRET, SERVICE_ACCOUNT
from tests.support.deployed import COMPONENT, JOB, POD, chart, config_map, files_of, manifest
from tests.support.hooks import chart_of, hook, story
from tests.support.waiting import eventually


def test_every_hook_runs_at_its_moment_in_the_order_of_weight_and_name(
    api, app, start, workloads, proxy
):
    hooks = [
        hook("migrate", "post-install,pre-upgrade"),
        hook("heavy", "pre-install", weight=1000),
        hook("b", "pre-install", weight="unreadable"),
        hook("a", "pre-install"),
        hook("before", "pre-delete"),
        hook("after", "post-delete,post-rollback"),
    ]
    first = start(via=proxy)
    app.deploy(files=chart_of(*hooks))
    app.wait("Ready")
    assert story(proxy) == ["a", "b", "heavy", "main", "migrate"]
    proxy.requests.clear()
    app.update(files=chart_of(*hooks, hook("too-late", "pre-install"), value="2"))
    assert story(proxy) == ["-migrate", "migrate", "main"]
    first.kill()
    proxy.requests.clear()
    api.delete(SECRET)  # as the deletion of its namespace would
    api.delete(COMPONENT, "app")
    start(via=proxy)
    api.wait_gone(COMPONENT, "app")
    first, *between, last, cleaned = story(proxy)
    assert (first, last, cleaned) == ("before", "after", "-after") and "-main" in between
    assert api.names(JOB) == api.names(SECRET) == []


@pytest.mark.parametrize("event", ["pre-delete", "post-delete"])
def test_a_failed_delete_hook_blocks_until_orphan(api, app, start, workloads, event):
    start()
    app.deploy(files=chart_of(hook("clean", event, "failing")))
    app.wait("Ready")
    api.delete(COMPONENT, "app")
    app.wait("Deleting/DeletionBlocked", f"a {event} hook has failed: Job {api.namespace}/clean")
    assert bool(app.value("main")) is (event == "pre-delete")
    uid = api.uid(JOB, "clean")
    api.annotate(COMPONENT, "app", {"try": "again"})
    eventually(lambda: api.uid(JOB, "clean") not in (uid, None), "it runs again")
    app.edit(deletePolicy="Orphan")
    api.wait_gone(COMPONENT, "app")


@pytest.mark.parametrize("removal", ["hook-failed", "ttl", None])
def test_a_failed_hook_stays_failed_until_a_new_revision(
    api, app, start, workloads, proxy, removal
):
    def files(image):
        ttl = {"ttlSecondsAfterFinished": 0} if removal == "ttl" else {}
        policy = removal if removal == "hook-failed" else None
        return chart_of(hook("setup", "pre-install", image, policy=policy, **ttl))

    start(via=proxy)
    app.deploy(files=files("failing"))
    api.wait_event("app", "Failed", "setup")
    if removal:
        api.wait_gone(JOB, "setup")
    app.pass_once()
    app.wait("Error/Failed", "was removed" if removal else "setup")
    assert story(proxy).count("setup") == 1
    assert app.value("main") is None
    app.update(files=files("1"))


def test_a_hook_with_no_time_to_live_is_seen_to_end(api, app, start, workloads, proxy):
    service = start(via=proxy)
    app.deploy(
        files=chart_of(hook("setup", "pre-install", "never-ready", ttlSecondsAfterFinished=0))
    )
    app.wait("Processing", "it has not completed")
    service.send(signal.SIGSTOP)
    (pod,) = eventually(lambda: [e for e in api.list(POD) if e["status"]["phase"] == "Running"])
    api.patch(POD, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, "status")
    eventually(lambda: api.get(JOB, "setup")["status"].get("completionTime"), "it has completed")
    assert api.get(JOB, "setup")["spec"]["ttlSecondsAfterFinished"] > 3600
    service.send(signal.SIGCONT)
    app.wait("Ready")
    api.wait_gone(JOB, "setup")
    assert app.pass_once()["state"] == "Ready" and story(proxy) == ["setup", "main"]
    assert "main" in api.names(CONFIG_MAP)


def test_an_upgrade_keeps_the_data_of_install_hooks(api, app, start):
    def files(upgraded):
        hooked = {"helm.sh/hook": "pre-install"}
        secret = yaml.safe_dump(manifest(SECRET, "first", hooked, stringData={"a": "b"}))
        keep = {"helm.sh/resource-policy": "keep"}
        becomes_one = config_map("data", options=keep | (hooked if upgraded else {}))
        once = {"first.yaml": "{{ if .Release.IsInstall }}\n" + secret + "{{ end }}"}
        return chart(files_of(config_map("main"), becomes_one) | once)

    start()
    app.deploy(files=files(False))
    app.wait("Ready")
    before = api.get(SECRET, "first"), api.get(CONFIG_MAP, "data")
    app.update(files=files(True))
    assert all(before) and (api.get(SECRET, "first"), api.get(CONFIG_MAP, "data")) == before


def test_a_post_delete_hook_may_use_an_install_hooks_account(api, app, start, workloads):
    last = hook("last", "post-delete")
    last["spec"]["template"]["spec"]["serviceAccountName"] = "hooks"
    account = manifest(SERVICE_ACCOUNT, "hooks", {"helm.sh/hook": "pre-install"})
    start()
    app.deploy(files=chart_of(account, last, hook("twice", "pre-install,post-install")))
    app.wait("Ready")
    assert api.names(JOB) == ["twice", "twice-post"]
    app.remove()
    assert "hooks" not in api.names(SERVICE_ACCOUNT) and app.value("main") is None


def test_no_delete_hook_runs_against_what_is_handed_over(api, app, start, proxy):
    start(via=proxy)
    app.deploy(files=chart_of(hook("wipe", "pre-delete,post-delete")))
    app.wait("Ready")
    app.deploy(config_map("main"), name="next")
    app.wait("Error", "belongs to", name="next")
    uid = api.uid(CONFIG_MAP, "main")
    app.remove()
    app.wait("Ready", name="next")
    assert "wipe" not in story(proxy) and api.uid(CONFIG_MAP, "main") == uid
