"""Components whose versions are yet to come: after a restore, or a new installation of the CRD."""

import pytest

from tests.support.api import CRD
from tests.support.launcher import QUICK_LEASE, wait_metric
from tests.support.solar import COMPONENT_REF, SWEEP_AT_ONCE
from tests.support.waiting import eventually

WAITS = "CollectionDeferred", "a restore may be about to bring"
STRANDED = "CollectionDeferred", "older than its referrers' CRD"


@pytest.mark.parametrize("service", ["running", "down", "failing-over"])
def test_a_restored_component_waits_for_its_versions(api, solar, start, service):
    def start_replica():
        return start(elect=True, config={"leaderElection": QUICK_LEASE})

    if service != "down":
        leader = start_replica()
        solar.catch_up("shop")  # what was seen of this one says nothing about its successor
    if service == "failing-over":
        start_replica()
        leader.stop()
    restored = solar.add_component("shop", finalizers=[COMPONENT_REF])
    bare = solar.add_component("bare")
    if service == "down":
        start_replica()
    api.wait_event("shop", *WAITS)
    solar.catch_up()  # ordinary collection does not wait behind it

    solar.add_version("shop-1", "shop")
    solar.add_version("bare-1", "bare")
    solar.wait_protected("bare")
    assert api.get(solar.component, "shop") == restored
    assert api.uid(solar.component, "bare") == bare["metadata"]["uid"]
    api.delete(solar.version, "shop-1")
    eventually(lambda: not api.get(solar.component, "shop"), "it goes without a delay", timeout=20)


def test_a_new_version_crd_has_nothing_collected_that_was_not_used_since(
    api, own_solar, start, proxy
):
    solar, crd = own_solar, own_solar.crd_name(own_solar.version)
    solar.install(solar.component, solar.version)
    config = solar.watched(solar.component, solar.version) | SWEEP_AT_ONCE
    gc = start(config=config, via=proxy)
    for name in ("left", "watched", "unwatched"):
        solar.add_protected(name)

    # The service learns that the versions have gone only once the new CRD is in place.
    proxy.freeze_watches("watch=")
    api.delete(CRD, crd)
    api.wait_gone(CRD, crd)
    solar.install(solar.version)
    proxy.thaw()
    api.wait_event("left", *STRANDED)
    wait_metric(gc, "holdfast_deferred_objects", 3)

    for name in ("watched", "unwatched"):
        solar.add_version(f"{name}-2", name)
    eventually(lambda: "annotations" in api.get(solar.component, "unwatched")["metadata"])
    api.delete(solar.version, "watched-2")
    api.wait_gone(solar.component, "watched")

    gc.kill()
    api.delete(solar.version, "unwatched-2")
    gc = start(config=config)
    api.wait_gone(solar.component, "unwatched")
    wait_metric(gc, "holdfast_deferred_objects", 1)
    assert solar.protected("left") and not api.terminating(solar.component, "left")
    api.delete(solar.component, "left")
    api.wait_gone(solar.component, "left")
