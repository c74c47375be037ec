"""The volumes of deleted claims, with the real volume binder."""

import threading

import pytest

from tests.support.api import DEPLOYMENT, LEASE, NAMESPACE, SECRET, Kind
from tests.support.data import CLAIM, SIZE, stateful_set
from tests.support.recycle_bin import KEEP_VOLUME, VOLUME, policy_of
from tests.support.rules import pod_spec, workload
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("workloads")
LIMIT_RANGE = Kind("v1", "limitranges", "LimitRange")
STATEFUL_SET = Kind("apps/v1", "statefulsets", "StatefulSet")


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
    empty = new_claim(api)
    status, out, _ = bin_.restore("pvc/data", "deployment/web")
    assert status == 1 and "a new claim has its name, but not its data" in out
    assert api.names(DEPLOYMENT) == []
    (first,) = bin_.listing("pvc/data")["deletions"]
    api.delete(CLAIM, "data")
    eventually(lambda: len(bin_.listing("pvc/data")["deletions"]) == 2)
    assert f"add --id {first['id']}" in out
    wait_kept(api, empty)
    status, _, errors = bin_.restore("pvc/data")
    assert status == 2 and f"--id {first['id']} (" in errors and api.names(CLAIM) == []
    assert "with the ID 0000" in bin_.restore("deployment/web", "--id=0000")[2]
    assert bin_.restore("pvc/data", "deployment/web", f"--id={first['id']}")[0] == 0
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


def test_a_namespace_gets_the_claim_that_was_deleted_just_before_it(api, bin_):
    bin_.start()
    volume = new_claim(api, "data-db-0")
    api.create(STATEFUL_SET, "db", stateful_set(replicas=1)["spec"])
    api.create(SECRET, "unused")
    api.delete(SECRET, "unused")
    api.patch(CLAIM, "data-db-0", {"metadata": {"finalizers": [KEEP_VOLUME, "example.com/slow"]}})
    api.delete(CLAIM, "data-db-0")
    api.delete(NAMESPACE, api.namespace)
    eventually(lambda: policy_of(api, volume) == "Retain" and not api.names(STATEFUL_SET))
    api.set_finalizers(CLAIM, "data-db-0", None)
    status, out, errors = bin_.restore(f"namespace/{api.namespace}")
    assert status == 0 and "secrets/unused" in errors, (out, errors)
    assert api.get(CLAIM, "data-db-0")["spec"]["volumeName"] == volume


def test_an_old_volume_is_not_paired_with_a_new_password_or_freed_for_a_refused_claim(api, bin_):
    bin_.start()
    volume = new_claim(api)
    api.create(SECRET, "login", stringData={"password": "old"})
    api.delete(SECRET, "login")
    api.delete(CLAIM, "data")
    wait_kept(api, volume)
    api.create(SECRET, "login", stringData={"password": "new"})
    limit = {"type": "PersistentVolumeClaim", "min": {"storage": "1Ti"}}
    api.create(LIMIT_RANGE, "large", {"limits": [limit]})
    status, out, _ = bin_.restore("pvc/data", "secret/login")
    assert status == 1 and "the old volumes may need the old one" in out and "minimum" in out
    assert api.get(VOLUME, volume)["spec"]["claimRef"]["uid"]
