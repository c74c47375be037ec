"""What the bin records, what it skips, and how it owns up to what it has lost."""

import base64
import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from tests.support.admission import listener, registered
from tests.support.api import CONFIG_MAP, EVENT, LEASE, SECRET
from tests.support.launcher import QUICK_LEASE, wait_healthy, wait_logged, wait_unhealthy
from tests.support.waiting import eventually


def noise(seed, size):
    return base64.b64encode(random.Random(seed).randbytes(size)).decode()


def names(listing):
    return [each["object"]["name"] for each in listing["deletions"]]


def gaps(listing):
    return {each["reason"]: each["message"] for each in listing["gaps"]}


def discard(api, kind, name, **fields):
    api.create(kind, name, **fields)
    api.delete(kind, name)


def test_deletions_are_listed_without_values_and_noise_is_not(api, bin_):
    service = bin_.start()
    discard(api, LEASE, "lock")
    discard(api, EVENT, "news", involvedObject={"namespace": api.namespace})
    discard(api, CONFIG_MAP, "kube-root-ca.crt")
    discard(api, SECRET, "db", stringData={"password": "s3cr3t-v4lue"})
    discard(api, CONFIG_MAP, "settings")
    for what in ("secret/db", "cm/settings"):
        bin_.wait_recorded(what)
    assert names(bin_.listing()) == ["settings", "db"]
    assert names(bin_.listing("secrets")) == ["db"]
    assert names(bin_.listing("--since=1ns")) == names(bin_.listing("--by=alice")) == []
    said = [bin_.command("deleted", "secret/db"), bin_.command("restore", "secret/db", "--dry-run")]
    assert "secret/db" in said[0][1] and "create  Secret" in said[1][1]
    encoded = base64.b64encode(b"s3cr3t-v4lue").decode()
    shown = str([said, bin_.listing(), service.output(), [s["metadata"] for s in bin_.secrets()]])
    assert "s3cr3t" not in shown and encoded not in shown and api.get(SECRET, "db") is None
    assert len(bin_.secrets()) == 1, "a trickle shares one Secret"


def test_a_standby_learns_who_asked_and_takes_over_without_a_loss(plane, api, bin_, tmp_path):
    config = listener(plane, tmp_path) | {"serveWebhook": True, "leaderElection": QUICK_LEASE}
    wait_logged(leader := bin_.start(config=config, elect=True), "recording deletions")
    standby = bin_.start(config=config, elect=True)

    def attributed():
        discard(api, CONFIG_MAP, "probe")
        return any(each["user"] == "admin" for each in bin_.listing()["deletions"])

    with registered(api, "recycle-bin", standby):
        eventually(attributed, "the API server calls the webhook")
        api.create(CONFIG_MAP, "stays")
        api.request("DELETE", api.path(CONFIG_MAP, "stays"), {"dryRun": ["All"]})
        leader.kill()
        discard(api, CONFIG_MAP, "meanwhile")
        assert bin_.wait_recorded("configmap/meanwhile")["user"] == "admin"
    found = eventually(lambda: gaps(bin_.listing()), "the time without a leader shows")
    assert "Down" in found and "configmaps" not in found.get("Missed", "")
    assert "stays" not in names(bin_.listing())
    assert "gap: no replica watched from" in bin_.command("deleted")[2]


def test_events_that_the_api_server_has_forgotten_are_a_gap(api, bin_, proxy):
    service = bin_.start()
    bin_.wait_checkpoint()
    service.kill()
    discard(api, SECRET, "missed")
    proxy.inject(rf"{api.namespace}/secrets\?watch", status=410, times=1)
    bin_.start(via=proxy)
    eventually(lambda: "deletions of secrets from" in gaps(bin_.listing()).get("Missed", ""))
    (gap,) = (each for each in bin_.listing()["gaps"] if each["reason"] == "Missed")
    since, until = (datetime.fromisoformat(gap[end]) for end in ("since", "until"))
    assert (until - since).total_seconds() > 60, "the last watch may have stalled for so long"
    status, _, errors = bin_.restore("secret/missed")
    assert status == 1 and "has no Secret missed" in errors and "may be missing" in errors
    discard(api, SECRET, "later")
    bin_.wait_recorded("secret/later")


def test_nothing_is_lost_while_records_cannot_be_stored(api, bin_, proxy):
    service = bin_.start(via=proxy)
    bin_.wait_checkpoint()
    refusing = proxy.inject("(POST|PUT) .*/secrets", status=403)
    discard(api, CONFIG_MAP, "first")
    wait_unhealthy(service, "cannot store deletions")
    service.kill()
    service = bin_.start(via=proxy)
    wait_unhealthy(service, "cannot store deletions")
    proxy.inject("POST .*/secrets", lose_reply=True, times=1)
    refusing.lift()
    bin_.wait_recorded("configmap/first")
    wait_healthy(service)
    assert names(bin_.listing()) == ["first"]


def test_a_flood_costs_only_its_own_records(api, bin_, new_namespace):
    service, flooded = bin_.start(everywhere=True, config={"maxSize": "1Mi"}), new_namespace()
    discard(api, SECRET, "precious")
    bin_.wait_recorded("secret/precious")

    def flood(number):
        discard(flooded, SECRET, f"n{number}", data={"a": noise(number, 40_000)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(flood, range(80)))
    discard(flooded, SECRET, "last")
    eventually(lambda: service.metric("holdfast_bin_recorded_total") >= 82, "all are written")
    eventually(lambda: service.metric("holdfast_bin_size_bytes") <= 1 << 20, "it fits")
    assert sum(len(each["data"]["content"]) for each in bin_.secrets()) * 3 / 4 <= 1 << 20
    eventually(lambda: flooded.namespace in gaps(bin_.listing()).get("Evicted", ""))
    assert bin_.restore("secret/precious")[0] == 0


def test_records_expire(api, bin_):
    bin_.start(config={"retention": "1s"})
    discard(api, CONFIG_MAP, "old")
    (stored,) = eventually(bin_.secrets)
    eventually(lambda: stored not in bin_.secrets(), "it has expired")


def test_the_largest_object_comes_back_and_a_damaged_record_costs_no_other(api, bin_):
    bin_.start()
    discard(api, SECRET, "small")
    bin_.wait_recorded("secret/small")
    (small,) = bin_.secrets()
    data = {"a": noise(0, (1 << 20) - 10)}
    discard(api, SECRET, "large", data=data)
    bin_.wait_recorded("secret/large")
    assert len(bin_.secrets()) == 3
    cut = {"data": {"content": small["data"]["content"][:40]}}
    bin_.home.patch(SECRET, small["metadata"]["name"], cut)
    status, out, errors = bin_.command("deleted")
    assert (
        status == 1
        and "secret/large" in out
        and f"{small['metadata']['name']} is damaged" in errors
    )
    status, out, _ = bin_.restore("secret/large", "-ojson")
    assert status == 0 and "is damaged" in json.loads(out)["gaps"][0]
    assert api.get(SECRET, "large")["data"] == data


def test_erased_records_leave_a_gap(api, bin_):
    bin_.start()
    discard(api, CONFIG_MAP, "old")
    eventually(bin_.secrets)
    bin_.wait_checkpoint()
    bin_.home.delete(SECRET)
    eventually(lambda: api.namespace in gaps(bin_.listing()).get("Erased", ""))
