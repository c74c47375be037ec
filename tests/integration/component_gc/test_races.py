"""Collection while versions, users and faults get in between. A proxy picks the instant."""

import signal

import pytest

from tests.support.api import CONFIG_MAP, NAMESPACE, Refused
from tests.support.launcher import (
    QUICK_LEASE,
    wait_exit,
    wait_healthy,
    wait_logged,
    wait_metric,
    wait_unhealthy,
)
from tests.support.solar import COMPONENT_REF, SWEEP_AT_ONCE
from tests.support.waiting import eventually

DELETE = "DELETE .*/components/shop$"
STRIP = "PATCH .*/components/shop$"
RESTORE = "POST .*/components$"
JOURNAL = "PATCH .*/configmaps/"
RECORD = "holdfast-component-gc-{0.namespace}-keep"
COUNT = r"GET .*/componentversions\?limit"


@pytest.fixture
def gc(start, proxy):
    return start(via=proxy)


@pytest.fixture
def shop(solar, gc):
    return solar.add_protected("shop", labels={"team": "a"}, annotations={"note": "kept"})


def wait_restored(solar, before):
    api = solar.api
    event = api.wait_event("shop", "Restored", "shop-2")
    now = api.get(solar.component, "shop")
    assert event["involvedObject"]["uid"] == now["metadata"]["uid"] != before["metadata"]["uid"]
    assert now["spec"] == before["spec"]
    assert now["metadata"]["labels"] == {"team": "a"}
    assert now["metadata"]["annotations"] == {"note": "kept"}
    assert now["metadata"]["finalizers"] == [COMPONENT_REF]
    assert "deletionTimestamp" not in now["metadata"]


def test_it_counts_live_then_deletes_then_strips_with_guards(api, solar, proxy, shop):
    before = len(proxy.requests)
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")
    count, delete, strip = [
        each for each in proxy.requests[before:] if "/solar.opendefense.cloud/" in each.url
    ][:3]
    assert "/componentversions?" in count.url and "resourceVersion" not in count.url
    assert [each.method for each in (delete, strip)] == ["DELETE", "PATCH"]
    assert delete.body["preconditions"] == {
        "uid": shop["metadata"]["uid"],
        "resourceVersion": shop["metadata"]["resourceVersion"],
    }
    assert strip.body["metadata"]["resourceVersion"]


@pytest.mark.parametrize("deleted_by_user", [False, True])
def test_a_stale_cache_releases_nothing(api, solar, proxy, start, deleted_by_user):
    gc = start(via=proxy, config=SWEEP_AT_ONCE)
    solar.add_component("stale")
    proxy.freeze_watches("componentversions")
    solar.add_version("stale-1", "stale")
    if deleted_by_user:
        proxy.freeze_watches("components\\?")
    api.set_finalizers(solar.component, "stale", [COMPONENT_REF])
    if deleted_by_user:
        api.delete(solar.component, "stale")
        proxy.thaw("components\\?")
        api.wait_event("stale", "DeletionBlocked", "stale-1")
    else:
        wait_logged(gc, "kept: the API server has referrers")
    assert solar.protected("stale")
    assert not proxy.seen("(DELETE|PATCH) .*/components/stale")

    api.delete(solar.version, "stale-1")  # the watch never shows that it existed
    api.wait_gone(solar.component, "stale")


def test_a_version_that_the_cache_sees_after_the_count_stops_the_delete(
    api, solar, proxy, gc, shop
):
    def add_version_and_let_the_cache_see_it():
        solar.add_version("shop-2", "shop")
        solar.add_protected("later")

    last_of_the_count = "GET .*/customresourcedefinitions/componentversions"
    proxy.inject(last_of_the_count, times=1, after=add_version_and_let_the_cache_see_it)
    api.delete(solar.version, "shop-1")
    solar.wait_protected("later")
    solar.catch_up()
    assert not proxy.seen(DELETE)
    assert api.uid(solar.component, "shop") == shop["metadata"]["uid"]


@pytest.mark.parametrize("instant", [DELETE, STRIP], ids=["before-delete", "before-strip"])
@pytest.mark.parametrize("hidden", [False, True], ids=["watched", "hidden"])
def test_a_version_in_the_window_restores_the_component(
    api, solar, proxy, gc, shop, instant, hidden
):
    def slip_in():
        if hidden:
            proxy.freeze_watches("componentversions")
        solar.add_version("shop-2", "shop")

    proxy.inject(instant, times=1, before=slip_in)
    api.delete(solar.version, "shop-1")
    wait_restored(solar, shop)
    assert gc.metric("holdfast_restored_total") == 1


@pytest.mark.parametrize("lost", [DELETE, STRIP, "POST .*/components$"])
def test_a_lost_reply_does_not_stop_the_restore(api, solar, proxy, gc, shop, lost):
    proxy.inject(
        DELETE,
        times=1,
        before=lambda: solar.add_version("shop-2", "shop"),
        lose_reply=lost == DELETE,
    )
    if lost != DELETE:
        proxy.inject(lost, times=1, lose_reply=True)
    api.delete(solar.version, "shop-1")
    wait_restored(solar, shop)
    assert gc.metric("holdfast_collected_total") == gc.metric("holdfast_restored_total") == 1


@pytest.mark.parametrize("stalled", [False, True])
def test_it_is_restored_even_if_the_reply_is_lost_and_the_finalizer_taken(
    api, solar, proxy, gc, shop, stalled
):
    def slip_in():
        if stalled:
            proxy.freeze_watches("components\\?")
        solar.add_version("shop-2", "shop")

    def strip():
        api.set_finalizers(solar.component, "shop", [])

    proxy.inject(DELETE, times=1, before=slip_in, after=strip, lose_reply=True)
    api.delete(solar.version, "shop-1")
    wait_logged(gc, "collected")
    if stalled:
        proxy.thaw("components\\?")
    wait_restored(solar, shop)


def test_the_strip_follows_even_after_failures_and_a_new_version(api, solar, proxy, gc, shop):
    failing = proxy.inject(STRIP, status=500)
    api.delete(solar.version, "shop-1")
    wait_logged(gc, "reconcile failed")
    solar.add_version("shop-2", "shop")
    failing.lift()
    wait_restored(solar, shop)


def test_a_version_made_while_another_finalizer_lingers_restores_it(api, solar, shop):
    api.set_finalizers(solar.component, "shop", [COMPONENT_REF, "example.com/other"])
    api.delete(solar.version, "shop-1")
    api.wait_finalizers(solar.component, "shop", ["example.com/other"])
    solar.add_version("shop-2", "shop")
    api.set_finalizers(solar.component, "shop", [])
    wait_restored(solar, shop)


@pytest.mark.parametrize("restarted", [False, True])
def test_stalled_watches_do_not_hold_up_the_restore_of_one_that_lingered(
    api, solar, proxy, gc, shop, start, restarted
):
    api.set_finalizers(solar.component, "shop", [COMPONENT_REF, "example.com/other"])
    api.delete(solar.version, "shop-1")
    api.wait_finalizers(solar.component, "shop", ["example.com/other"])
    if restarted:
        gc.kill()
        start(via=proxy)
    solar.catch_up()
    proxy.freeze_watches("watch=")
    solar.add_version("shop-2", "shop")
    api.set_finalizers(solar.component, "shop", [])
    wait_restored(solar, shop)


def test_the_next_process_restores_a_component_that_lingered(api, solar, gc, shop, start):
    api.set_finalizers(solar.component, "shop", [COMPONENT_REF, "example.com/other"])
    api.delete(solar.version, "shop-1")
    api.wait_finalizers(solar.component, "shop", ["example.com/other"])
    gc.kill()
    solar.add_version("shop-2", "shop")
    start()
    solar.catch_up()
    api.set_finalizers(solar.component, "shop", [])
    wait_restored(solar, shop)


def test_one_that_lingered_and_went_while_no_process_led_is_restored_as_last_edited(
    api, solar, proxy, gc, start
):
    shop = solar.add_protected("shop", labels={"team": "a"}, finalizers=["example.com/other"])
    api.delete(solar.version, "shop-1")
    api.wait_finalizers(solar.component, "shop", ["example.com/other"])
    before = stored_journal(api)
    api.annotate(solar.component, "shop", {"note": "kept"})
    eventually(lambda: stored_journal(api) != before, "the edit is stored")
    gc.kill()
    solar.add_version("shop-2", "shop")
    api.set_finalizers(solar.component, "shop", [])
    start()
    wait_restored(solar, shop)


def test_one_that_an_earlier_release_left_lingering_is_restored(api, solar, start):
    shop = solar.add_component("shop", labels={"team": "a"}, finalizers=["example.com/other"])
    marks = {"note": "kept", "holdfast.dev/collected": shop["metadata"]["uid"]}
    api.annotate(solar.component, "shop", marks)
    api.delete(solar.component, "shop")
    start()
    eventually(lambda: stored_journal(api), "it is taken over")
    solar.add_version("shop-2", "shop")
    api.set_finalizers(solar.component, "shop", [])
    wait_restored(solar, shop)


def stored_journal(api):
    return (api.get(CONFIG_MAP, RECORD.format(api)) or {}).get("binaryData")


@pytest.mark.parametrize(
    ("request_line", "carried_out"),
    [(DELETE, True), (STRIP, True), (RESTORE, False)],
    ids=["after-delete", "after-strip", "before-restore"],
)
def test_a_kill_at_any_step_loses_no_parent(
    api, solar, proxy, gc, shop, start, request_line, carried_out
):
    def slip_in():
        solar.add_version("shop-2", "shop")

    kill = {"after": gc.kill} if carried_out else {"before": gc.kill, "reset": True}
    if request_line == DELETE:
        proxy.inject(DELETE, times=1, before=slip_in, **kill)
    else:
        proxy.inject(DELETE, times=1, before=slip_in)
        proxy.inject(request_line, times=1, **kill)
    api.delete(solar.version, "shop-1")
    assert wait_exit(gc) == -signal.SIGKILL
    start()
    if request_line == DELETE:  # the delete may have been a user's, so the version holds it
        api.wait_event("shop", "DeletionBlocked", "shop-2")
        assert api.uid(solar.component, "shop") == shop["metadata"]["uid"]
        api.annotate(solar.component, "shop", {"holdfast.dev/allow-delete": "true"})
    else:
        wait_restored(solar, shop)
    eventually(lambda: not stored_journal(api), "the journal is empty again")


def test_one_that_a_killed_process_had_only_deleted_is_restored_after_it_lingered(
    api, solar, proxy, gc, shop, start
):
    api.set_finalizers(solar.component, "shop", [COMPONENT_REF, "example.com/other"])
    proxy.inject(DELETE, times=1, after=gc.kill)
    api.delete(solar.version, "shop-1")
    wait_exit(gc)
    start()
    api.wait_finalizers(solar.component, "shop", ["example.com/other"])
    solar.add_version("shop-2", "shop")
    solar.catch_up()
    api.set_finalizers(solar.component, "shop", [])
    wait_restored(solar, shop)


def test_a_kill_before_the_delete_leaves_the_component_as_it_was(
    api, solar, proxy, gc, shop, start
):
    proxy.inject(DELETE, times=1, before=gc.kill, reset=True)
    api.delete(solar.version, "shop-1")
    wait_exit(gc)
    solar.add_version("shop-2", "shop")
    start()
    solar.catch_up()
    assert api.get(solar.component, "shop") == shop


def test_a_users_delete_is_not_taken_for_that_of_a_killed_process(
    api, solar, proxy, gc, shop, start
):
    proxy.inject(DELETE, times=1, before=gc.kill, reset=True)
    api.delete(solar.version, "shop-1")
    wait_exit(gc)
    solar.add_version("shop-2", "shop")
    api.delete(solar.component, "shop")
    start()
    api.wait_event("shop", "DeletionBlocked", "shop-2")
    assert api.uid(solar.component, "shop") == shop["metadata"]["uid"]
    api.delete(solar.version, "shop-2")
    api.wait_gone(solar.component, "shop")


def test_a_standby_restores_what_the_killed_leader_had_deleted(api, solar, proxy, start):
    config = {"leaderElection": QUICK_LEASE}
    leader = start(via=proxy, elect=True, config=config)
    shop = solar.add_protected("shop", labels={"team": "a"}, annotations={"note": "kept"})
    start(elect=True, config=config)
    proxy.inject(
        STRIP, times=1, before=lambda: solar.add_version("shop-2", "shop"), after=leader.kill
    )
    api.delete(solar.version, "shop-1")
    wait_restored(solar, shop)


def test_nothing_is_deleted_until_its_copy_is_stored(api, solar, proxy, gc, shop):
    refusal = proxy.inject(JOURNAL, status=422)
    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "WriteFailed", "422")
    assert not proxy.seen(DELETE)
    api.delete(CONFIG_MAP, RECORD.format(api))
    refusal.lift()
    api.wait_gone(solar.component, "shop")


def test_a_damaged_journal_is_reported_and_replaced(api, solar, start):
    api.create(CONFIG_MAP, RECORD.format(api), binaryData={"collections.v1": "AAAA"})
    wait_logged(start(), "the journal of collections is damaged")
    solar.catch_up()
    eventually(lambda: not stored_journal(api), "the journal is empty")


def test_sigterm_in_the_window_still_strips_and_restores(api, solar, proxy, gc, shop):
    def interrupt():
        proxy.freeze_watches("componentversions")
        solar.add_version("shop-2", "shop")
        gc.send(signal.SIGTERM)
        wait_logged(gc, "shutting down")

    proxy.inject(DELETE, times=1, before=interrupt)
    api.delete(solar.version, "shop-1")
    assert wait_exit(gc) == 0
    wait_restored(solar, shop)


def test_a_component_that_a_user_deleted_is_not_restored(api, solar, proxy, gc, shop):
    api.delete(solar.component, "shop")
    api.wait_event("shop", "DeletionBlocked")
    proxy.inject(STRIP, times=1, before=lambda: solar.add_version("shop-2", "shop"))
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")
    solar.catch_up()
    assert api.get(solar.component, "shop") is None


def test_a_user_whose_delete_beats_ours_keeps_it_theirs(api, solar, proxy, gc, shop):
    def user_is_first():
        api.delete(solar.component, "shop")
        solar.add_version("shop-2", "shop")

    proxy.inject(DELETE, times=1, before=user_is_first)
    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "DeletionBlocked", "shop-2")
    assert api.uid(solar.component, "shop") == shop["metadata"]["uid"]
    assert gc.metric("holdfast_collected_total") == 0


def test_nothing_is_restored_into_a_terminating_namespace(api, solar, proxy, gc, shop):
    def slip_in():
        solar.add_version("shop-2", "shop")
        api.delete(NAMESPACE, api.namespace)
        eventually(lambda: refuses_new_objects(solar))

    proxy.inject(DELETE, times=1, before=slip_in)
    api.delete(solar.version, "shop-1")
    wait_logged(gc, "not restored: its namespace")
    assert api.get(solar.component, "shop") is None
    assert gc.stop() == 0
    assert len(proxy.seen("POST .*/components$")) == 1


def refuses_new_objects(solar):
    try:
        solar.api.request("POST", solar.api.path(solar.component) + "?dryRun=All", PROBE)
    except Refused as refusal:
        return refusal.status == 403
    return False


PROBE = {
    "apiVersion": "solar.opendefense.cloud/v1alpha1",
    "kind": "Component",
    "metadata": {"name": "probe"},
}


def test_a_successor_of_the_same_name_is_not_touched(api, solar, proxy, gc, shop):
    def replace():
        api.set_finalizers(solar.component, "shop", [])
        api.delete(solar.component, "shop")
        solar.add_component("shop")

    fault = proxy.inject(DELETE, times=1, before=replace)
    api.delete(solar.version, "shop-1")
    eventually(lambda: fault.hits and proxy.seen(DELETE)[0].status == 409)
    solar.catch_up()
    assert api.finalizers(solar.component, "shop") == []
    assert not api.terminating(solar.component, "shop")


def test_finalizer_writes_neither_drop_nor_revive_anothers(api, solar, proxy, gc):
    solar.add_component("shop", finalizers=["example.com/a"])
    proxy.inject(
        STRIP,
        times=1,
        before=lambda: api.set_finalizers(solar.component, "shop", ["example.com/b"]),
    )
    solar.add_version("shop-1", "shop")
    api.wait_finalizers(solar.component, "shop", ["example.com/b", COMPONENT_REF])

    proxy.inject(
        STRIP, times=1, before=lambda: api.set_finalizers(solar.component, "shop", [COMPONENT_REF])
    )
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")


def test_kill_9_between_delete_and_strip_is_finished_by_the_next_process(
    api, solar, proxy, gc, shop, start
):
    proxy.inject(STRIP, times=1, before=gc.kill, reset=True)
    api.delete(solar.version, "shop-1")
    assert wait_exit(gc) == -signal.SIGKILL
    assert api.terminating(solar.component, "shop") and solar.protected("shop")
    start()
    api.wait_gone(solar.component, "shop")


def test_a_failing_count_collects_nothing_and_says_why(api, solar, proxy, gc, shop):
    failing = proxy.inject(COUNT, status=503)
    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "ReferrersUnknown", "503")
    wait_unhealthy(gc, "Nothing is released")
    assert not proxy.seen(DELETE)
    failing.lift()
    api.wait_gone(solar.component, "shop")
    wait_healthy(gc)


def test_one_component_that_cannot_be_written_holds_up_no_other(api, solar, proxy, gc, shop):
    proxy.inject(DELETE, status=403)
    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "WriteFailed", "403")
    solar.catch_up()
    wait_metric(gc, "holdfast_collected_total", 1)
    assert solar.protected("shop")


def test_a_refused_restore_is_reported_and_gives_way_to_a_successor(api, solar, proxy, gc, shop):
    refusal = proxy.inject("POST .*/components$", status=422)
    proxy.inject(DELETE, times=1, before=lambda: solar.add_version("shop-2", "shop"))
    api.delete(solar.version, "shop-1")
    api.wait_event("shop-2", "RestoreFailed", "422")
    solar.add_component("shop")
    solar.wait_protected("shop")

    refusal.lift()
    api.annotate(solar.component, "shop", {"holdfast.dev/allow-delete": "true"})
    api.delete(solar.component, "shop")
    api.set_finalizers(solar.component, "shop", [])
    solar.catch_up()
    assert api.get(solar.component, "shop") is None


def test_a_version_made_again_for_another_parent_while_disconnected(api, solar, proxy, shop):
    solar.add_component("other")
    outage = proxy.inject("componentversions.*watch=true", status=500)
    proxy.cut_watches("componentversions")
    eventually(lambda: outage.hits)
    api.delete(solar.version, "shop-1")
    solar.add_version("shop-1", "other")
    proxy.inject("componentversions.*watch=true", status=410, times=1)
    outage.lift()
    solar.wait_protected("other")
    api.wait_gone(solar.component, "shop")
