"""The volumes of deleted claims, with the real volume binder."""

import threading

import pytest

from tests.support.api import DEPLOYMENT, LEASE
from tests.support.data import CLAIM, SIZE
from tests.support.recycle_bin import KEEP_VOLUME, VOLUME, policy_of
from tests.support.rules import pod_spec, workload
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("workloads")


def new_claim(api, name="data"):
    """Returns its volume, once the bin has seen that."""
    api.create(CLAIM, name, SIZE)
    eventually(lambda: KEEP_VOLUME in api.finalizers(CLAIM, name), "the claim has the finalizer")
    return api.get(CLAIM, name)["spec"]["volumeName"]


def wait_kept(api, volume):
    def kept():
        return "holdfast.dev/kept-until" in api.get(VOLUME, volume)["metadata"]["annotations"]

    eventually(kept, "the volume's time has begun")


def test_a_volume_survives_an_outage_and_a_kill_after_every_write(api, bin_, proxy, holdfast):
    bin_.start()
    volume = new_claim(api)
    assert policy_of(api, volume) == "Delete"
    bin_.wait_checkpoint()
    bin_.process.kill()
    api.delete(CLAIM, "data")
    assert "recycle-bin keeps its volume" in holdfast("why", "pvc/data")[1]
    assert "waits for recycle-bin" in holdfast("doctor", "--service=recycle-bin")[1]
    killed = threading.Event()

    def kill():
        bin_.process.kill()
        killed.set()

    def run_until(done):
        while not done():
            killed.clear()
            bin_.start(via=proxy, ready=False)
            eventually(lambda: killed.is_set() or done(), "the next write")
            bin_.process.kill()

    proxy.inject("^(?!GET).*/(persistentvolume|secrets)", after=kill)
    run_until(lambda: "kept-until" in str(api.get(VOLUME, volume)) and bin_.listing()["deletions"])
    assert policy_of(api, volume) == "Retain" and api.get(CLAIM, "data") is None
    status, out, _ = bin_.restore("pvc/data")
    assert status == 0 and f"{api.namespace}/data is bound to its old volume" in out
    run_until(lambda: policy_of(api, volume) == "Delete")
    assert KEEP_VOLUME in api.finalizers(CLAIM, "data")
    assert "holdfast.dev" not in str(api.get(VOLUME, volume)["metadata"]["annotations"].keys())


def test_a_volume_is_reclaimed_in_time_and_no_empty_one_passes_for_it(api, bin_):
    bin_.start(config={"volumeRetention": "1s"})
    volume, chosen = new_claim(api), new_claim(api, "chosen")
    api.patch(VOLUME, chosen, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    api.delete(CLAIM)
    api.wait_gone(VOLUME, volume)
    status, out, _ = bin_.restore("pvc/data", "pvc/chosen")
    assert status == 1 and f"its volume {volume} is gone" in out and "Restored 1 object." in out
    assert api.names(CLAIM) == ["chosen"] and policy_of(api, chosen) == "Retain"


def test_a_new_claim_of_the_name_is_not_taken_for_the_old_and_holds_back_workloads(api, bin_):
    bin_.start()
    volume = new_claim(api)
    api.create(DEPLOYMENT, "web", workload("web", pod_spec()))
    api.delete(DEPLOYMENT, "web")
    api.delete(CLAIM, "data")
    wait_kept(api, volume)
    assert new_claim(api) != volume
    status, out, _ = bin_.restore("pvc/data", "deployment/web")
    assert status == 1 and "a new claim has its name, but not its data" in out
    assert api.names(DEPLOYMENT) == []
    (first,) = bin_.listing("pvc/data")["deletions"]
    api.delete(CLAIM, "data")
    eventually(lambda: len(bin_.listing("pvc/data")["deletions"]) == 2)
    assert (
        f"--id {first['id']} restores that" in bin_.command("restore", "pvc/data", "--dry-run")[2]
    )
    assert bin_.restore("pvc/data", f"--id={first['id']}")[0] == 0
    assert api.get(CLAIM, "data")["spec"]["volumeName"] == volume


def test_release_gives_every_volume_its_policy_back(api, bin_, holdfast):
    bin_.start(elect=True)
    volume, _ = new_claim(api), new_claim(api, "live")
    api.delete(CLAIM, "data")
    wait_kept(api, volume)
    assert "kept for the deleted claim" in holdfast("doctor", "--service=recycle-bin")[1]
    assert "is running" in holdfast("release", "recycle-bin", "--yes")[2]
    bin_.process.kill()
    bin_.home.delete(LEASE)
    assert f"lets the data of PersistentVolume {volume}" in holdfast("release", "recycle-bin")[2]
    assert policy_of(api, volume) == "Retain"
    assert holdfast("release", "recycle-bin", "--yes")[0] == 0
    api.wait_gone(VOLUME, volume)
    assert KEEP_VOLUME not in api.finalizers(CLAIM, "live")
