"""Leader election between real processes."""

import functools
import signal

import pytest

from tests.support.api import LEASE
from tests.support.launcher import QUICK_LEASE, wait_exit, wait_logged, wait_metric, wait_unhealthy
from tests.support.waiting import eventually

LEADER = "leader_election_master_status"
#: So slow that only the watch on the Lease can explain a takeover.
SLOW_LEASE = {"leaseDuration": "1h", "renewDeadline": "30m", "retryPeriod": "10m"}


@pytest.fixture
def start(launch):
    def candidate(timing=QUICK_LEASE, **options):
        return launch("component-gc", elect=True, config={"leaderElection": timing}, **options)

    return candidate


@pytest.fixture
def name(api):
    return f"holdfast-component-gc-{api.namespace}"


def test_a_warm_standby_writes_nothing_and_takes_over_at_sigterm(api, solar, start, proxy, name):
    first = start(SLOW_LEASE)
    wait_metric(first, LEADER, 1, name=name)
    second = start(SLOW_LEASE, via=proxy)
    solar.add_protected("shop")
    wait_metric(second, "holdfast_protected_objects", 1)
    assert second.metric(LEADER) == 0
    assert not proxy.seen("^(?!GET)")
    eventually(lambda: proxy.seen("leases.*watch=true"))
    lists = len(proxy.seen(r"/components\?limit"))

    assert first.stop() == 0
    wait_metric(second, LEADER, 1)
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")
    assert len(proxy.seen(r"/components\?limit")) == lists
    spec = api.get(LEASE, name)["spec"]
    assert spec["leaseTransitions"] == 1 and spec["leaseDurationSeconds"] == 3600
    assert spec["holderIdentity"] == wait_logged(second, "became the leader")["identity"]


def test_a_standby_takes_over_after_kill_9_and_does_the_missed_work(api, solar, start):
    first = start()
    solar.add_protected("shop")
    second = start()
    first.kill()
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")
    assert second.metric(LEADER) == 1


def test_sigterm_on_a_standby_leaves_the_lease_alone(api, solar, start, proxy, name):
    leader = start(SLOW_LEASE)
    identity = wait_logged(leader, "became the leader")["identity"]
    standby = start(SLOW_LEASE, via=proxy)
    assert standby.stop() == 0
    assert not proxy.seen("^(?!GET)")
    assert api.get(LEASE, name)["spec"]["holderIdentity"] == identity


@pytest.mark.parametrize("fault", [{"hang": True}, {"reset": True}, {"status": 500}], ids=str)
def test_a_leader_that_cannot_renew_exits(start, proxy, fault):
    leader = start(via=proxy)
    wait_metric(leader, LEADER, 1)
    proxy.inject("/leases", **fault)
    assert wait_exit(leader) == 1
    assert "not renewed in time" in wait_logged(leader, "exiting")["error"]


def test_a_few_failed_renewals_are_survived(start, proxy):
    leader = start({**QUICK_LEASE, "leaseDuration": "15s", "renewDeadline": "10s"}, via=proxy)
    wait_metric(leader, LEADER, 1)
    proxy.inject("PUT .*/leases", times=1, lose_reply=True)
    last = proxy.inject("PUT .*/leases", times=2, status=500)
    eventually(lambda: last.hits == 2 and proxy.seen("PUT .*/leases")[-1].status == 200)
    assert leader.metric(LEADER) == 1


def test_a_leader_stopped_past_its_lease_writes_nothing_when_it_wakes(api, solar, start, proxy):
    first = start(via=proxy)
    wait_metric(first, LEADER, 1)
    second = start()
    first.send(signal.SIGSTOP)
    solar.add_protected("shop")
    assert second.metric(LEADER) == 1
    first.send(signal.SIGCONT)
    assert wait_exit(first) == 1
    assert not proxy.seen("^(?!GET).*/components")


def test_a_leader_whose_lease_was_taken_exits_and_leaves_it(api, start, name):
    leader = start({**SLOW_LEASE, "retryPeriod": "200ms"})
    wait_metric(leader, LEADER, 1)
    api.patch(LEASE, name, {"spec": {"holderIdentity": "someone-else"}})
    assert wait_exit(leader) == 1
    assert api.get(LEASE, name)["spec"]["holderIdentity"] == "someone-else"


def test_the_recorded_duration_counts_and_foreign_timestamps_do_not(api, start, proxy, name):
    long_ago = "2001-01-01T00:00:00.000000Z"
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 3600, "renewTime": long_ago}
    api.create(LEASE, name, spec)
    start({"leaseDuration": "300ms", "renewDeadline": "200ms", "retryPeriod": "100ms"}, via=proxy)
    looks = functools.partial(proxy.seen, f"GET .*/leases/{name}")
    eventually(lambda: len(looks()) > 15)
    api.delete(LEASE, name)  # its holder would not know yet
    eventually(lambda: sum(each.status == 404 for each in looks()) > 5)
    assert not proxy.seen("^(?!GET)")


def test_a_deleted_lease_is_made_again_by_its_leader(api, start, name):
    identity = wait_logged(start(), "became the leader")["identity"]
    api.delete(LEASE, name)
    assert eventually(lambda: api.get(LEASE, name))["spec"]["holderIdentity"] == identity


def test_the_lease_can_be_named_and_a_missing_namespace_shows_in_health(api, launch):
    config = {"leaderElection": {"resourceName": "mine"}}
    launch("component-gc", elect=True, config=config)
    eventually(lambda: api.get(LEASE, "mine"))
    lost = launch("component-gc", "--leader-election-namespace=nowhere", elect=True)
    wait_unhealthy(lost, 'namespaces "nowhere" not found')


def test_sigterm_in_the_middle_of_a_renewal_still_releases(api, start, proxy, name):
    leader = start({**SLOW_LEASE, "retryPeriod": "200ms"}, via=proxy)
    wait_metric(leader, LEADER, 1)

    def stop_before_the_answer():
        leader.send(signal.SIGTERM)
        wait_exit(leader)

    proxy.inject("PUT .*/leases/", times=1, after=stop_before_the_answer)
    assert wait_exit(leader) == 0
    assert api.get(LEASE, name)["spec"]["holderIdentity"] == ""
