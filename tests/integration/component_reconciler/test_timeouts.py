import json
import threading

import pytest

from tests.support.api import CONFIG_MAP
from tests.support.artifacts import sha256, tarball
from tests.support.deployed import COMPONENT, chart, config_map, deployment, files_of
from tests.support.launcher import QUICK_LEASE, wait_metric
from tests.support.waiting import eventually


def test_a_timeout_names_what_is_unready_and_still_ends_in_ready(api, app, start):
    service = start()
    app.deploy(deployment("web"), config_map("fine"), timeout="1s", requeueInterval="1h")
    status = app.wait("Error/Timeout", f"Deployment {api.namespace}/web: 0 of 1 replicas")
    assert "fine" not in status["conditions"][0]["message"]
    assert api.wait_event("app", "Timeout")["type"] == "Warning"
    wait_metric(service, "holdfast_components_timed_out", 1)
    app.report_ready()
    app.wait("Ready")


def test_the_timeout_defaults_to_the_requeue_interval(app, start):
    start()
    app.deploy(deployment("web"), requeueInterval="1s")
    app.wait("Error/Timeout")


def test_a_hanging_write_does_not_put_off_the_timeout(app, start, proxy):
    proxy.inject("PATCH .*/configmaps/", hang=True)
    start(via=proxy, config={"client": {"requestTimeout": "10m"}})
    app.deploy(config_map("a"), timeout="4s")
    app.wait("Error/Timeout", "ConfigMap")


def test_a_ready_component_is_looked_at_after_each_requeue_interval(app, start):
    start()
    app.deploy(config_map("a"), requeueInterval="1s", timeout="1h")
    first = app.wait("Ready")["lastObservedAt"]
    eventually(lambda: app.status()["lastObservedAt"] > first, "a later pass")


def test_a_scheduled_pass_reads_only_what_no_watch_vouches_for(api, app, start, proxy):
    def passes(count):
        """The methods of its requests about Components and Blueprints during that many."""
        proxy.requests.clear()
        eventually(lambda: len(proxy.seen("(PUT|PATCH) .*/components/app/status")) >= count)
        return {each.method for each in proxy.seen("/(components|blueprints)/app")}

    start(via=proxy)
    app.deploy(config_map("a"), requeueInterval="1s", timeout="1h")
    app.wait("Ready")
    eventually(lambda: passes(1) == {"PATCH"}, "a pass without a read")
    api.patch(COMPONENT, "app", {"status": {"lastAppliedRevision": "forged"}}, "status")
    app.wait("Ready", lastAppliedRevision="generation:1")

    asking = config_map("a", '{{ dig "data" "v" "none" (lookup "v1" "ConfigMap" "%s" "b") }}')
    app.update(files=chart({"a.yaml": json.dumps(asking).replace('\\"', '"') % api.namespace}))
    api.create(CONFIG_MAP, "b", data={"v": "found"})
    eventually(lambda: api.get(CONFIG_MAP, "a")["data"]["v"] == "found", "the lookup is repeated")


def test_retriable_errors_wait_for_the_interval_or_a_watch(api, app, start, proxy):
    start(via=proxy)
    app.create(valuesFrom=[{"name": "values"}], retryInterval="1h")
    app.wait("Pending/Retrying", f"Secret {api.namespace}/values does not exist")
    app.secret("values", other="{}")
    app.wait("Pending/Retrying", "has no key values")
    app.secret("values", values="{}")
    app.wait("Pending/Retrying", f"Blueprint {api.namespace}/app does not exist")
    app.create("eager", retryInterval="50ms")
    eventually(lambda: len(proxy.seen("GET .*/blueprints/eager")) > 10, "retries")
    assert len(proxy.seen("GET .*/blueprints/app")) <= 3
    app.publish(config_map("a"))
    app.wait("Ready")


def test_other_errors_are_retried_without_waiting_for_the_interval(app, start, proxy):
    proxy.inject("PATCH .*/configmaps/", status=422, times=5)
    start(via=proxy)
    app.deploy(config_map("a"), retryInterval="1h")
    app.wait("Ready")
    assert [each.status for each in proxy.seen("PATCH .*/configmaps/")] == [*[422] * 5, 201]


CHANGES = {
    "spec": lambda app: app.edit(values={"a": 1}),
    "annotation": lambda app: app.api.annotate(COMPONENT, "app", {"a": "b"}),
    "secret": lambda app: app.secret("values", values="a: 1"),
    "source": lambda app: app.publish(deployment("web", "2")),
}


def begin(app, **spec):
    app.secret("values", values="{}")
    app.deploy(deployment("web"), valuesFrom=[{"name": "values"}], timeout="1h", **spec)
    app.wait("Processing/Processing", "waiting for")


def test_each_kind_of_change_restarts_the_countdown(app, start):
    start()
    begin(app)
    for revision, change in enumerate(CHANGES.values(), 2):
        app.turn_clock_forward(hours=2)
        app.wait("Error/Timeout")
        change(app)
        app.wait("Processing/Processing", revision=revision)


def test_without_sticky_a_new_revision_is_taken_at_once(app, start):
    start()
    begin(app)
    app.publish(deployment("web", "2"))
    app.wait_image("2")


@pytest.mark.parametrize("ending", ["ready", "timeout"])
def test_sticky_finishes_its_revision_and_skips_those_in_between(app, start, proxy, ending):
    start(via=proxy)
    begin(app, sticky=True)
    since = app.turn_clock_forward(minutes=30)
    app.publish(deployment("web", "2"))
    app.publish(deployment("web", "3"))
    status = app.pass_once()
    assert (status["processingSince"], status["revision"], app.image()) == (since, 1, "1")
    app.report_ready() if ending == "ready" else app.turn_clock_forward(hours=1)
    app.wait(
        "Processing/Processing", "waiting for", revision=2, lastAttemptedRevision="generation:3"
    )
    app.api.wait_event("app", "Ready" if ending == "ready" else "Timeout")
    written = [each.body["spec"]["template"] for each in proxy.seen("PATCH .*/deployments/")]
    assert [each["spec"]["containers"][0]["image"] for each in written] == ["1", "3"]


def test_a_change_to_the_component_or_a_secret_releases_the_pin(app, start):
    start()
    begin(app, sticky=True)
    for image in ("spec", "annotation", "secret"):
        before = app.image()
        app.publish(deployment("web", image))
        app.pass_once()
        assert app.image() == before
        CHANGES[image](app)
        app.wait_image(image)
        app.wait("Processing/Processing", "waiting for")


def test_the_pin_and_the_countdown_survive_kill_9_and_failover(api, app, start):
    config = {"leaderElection": QUICK_LEASE}
    leader = start(elect=True, config=config)
    begin(app, sticky=True)
    since = app.turn_clock_forward(minutes=30)
    app.publish(deployment("web", "2"))
    start(elect=True, config=config)
    leader.kill()
    app.set_image("edited")
    app.wait_image("1")  # from the BlueprintVersion
    assert app.pass_once()["processingSince"] == since
    app.report_ready()
    app.wait_image("2")


def test_other_bytes_are_never_applied_under_a_pinned_digest(app, start, web):
    def offer(image):
        packed = tarball(files_of(deployment("web", image)))
        return web.serve("/app.tgz", packed, headers={"ETag": f'"{image}"'})

    first = start()
    app.create(sourceRef={"httpRepository": {"url": offer("1")}}, sticky=True, timeout="1h")
    app.wait("Processing/Processing", "waiting for")
    first.kill()
    app.lose_store()
    offer("2")
    start()
    app.wait("Processing/Processing", "judged from the inventory")
    assert app.image() == "1"
    app.report_ready()
    app.wait("Processing", lastAppliedDigest='"1"', lastAttemptedDigest='"2"')
    app.wait_image("2")


def test_a_slow_download_holds_up_no_other_component(app, start, web):
    packed, gate = tarball(files_of(config_map("slow"))), threading.Event()
    url = web.serve("/slow.tgz", packed, headers={"ETag": sha256(packed)}, gate=gate)
    start()
    app.create("slow", sourceRef={"httpRepository": {"url": url}})
    eventually(lambda: web.count("GET", "/slow.tgz"), "the download has begun")
    other = tarball(files_of(config_map("quick")))
    url = web.serve("/quick.tgz", other, headers={"ETag": sha256(other)})
    app.create(sourceRef={"httpRepository": {"url": url}})
    app.wait("Ready")
    assert app.value("slow") is None
    gate.set()
    app.wait("Ready", name="slow")
