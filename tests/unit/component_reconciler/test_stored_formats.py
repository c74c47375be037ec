"""What clusters hold of a revision. The literals are stored formats: add to them, never edit."""

import base64
import itertools
import json
import zlib
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.api.bookkeeping import (
    Bookkeeping,
    HelmRelease,
    RenderedAs,
    StoredInventory,
    StoredRevision,
)
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.api.revision import Content, Lookup, Rendered
from holdfast_component_reconciler.api.spec import KubeConfig, SecretReference
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.revisions.blobs import blob_of, unpack
from holdfast_component_reconciler.revisions.saved_status import SavedStatus
from holdfast_component_reconciler.takeover.released_status import read_status
from tests.unit.component_reconciler.builders import (
    UPSTREAMS_DIGEST,
    config_map,
    deployed,
)

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SHA = "0123456789abcdef" * 4
REVISION, INVENTORY = (
    StoredRevision(7, SHA, 12, "", RenderedAs(5, False)),
    StoredInventory(4000, SHA),
)
CONTENT = b"""{
  "format": "v1",
  "inputs": "abc",
  "namespace": "shop",
  "kubeConfig": {"secretRef": {"name": "remote", "key": "value"}},
  "lookups": [{"call": ["capabilities", ["a.io/v1"], true], "digest": "def"}],
  "secrets": ["hunter2"],
  "objects": [{"body": {"kind": "Thing", "n": 9007199254740993}, "origin": "a.yaml"}]
}"""


def written(status):
    return json.loads(msgspec.json.encode(status))


def reread(status):
    return read_status({"status": written(status)})


def condition(kind, state, reason, message):
    return {
        "type": kind,
        "status": state,
        "reason": reason,
        "message": message,
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    }


@pytest.mark.parametrize(
    ("stored", "state", "reason", "message"),
    [
        (StoredRevision(7), "False", "NotStored", "revision 7 was not stored"),
        (
            REVISION,
            "True",
            "Stored",
            f"revision 7 has the digest sha256:{SHA}. It was rendered as upgrade 5, "
            "with 12 objects deployed before it",
        ),
        (
            StoredRevision(1, SHA, 0, "exceeded quota"),
            "False",
            "Refused",
            f"revision 1 has the digest sha256:{SHA}. It was rendered as install 1, "
            "with 0 objects deployed before it. "
            "It is kept in memory only: exceeded quota",
        ),
    ],
)
def test_the_stored_condition(stored, state, reason, message):
    literal = {"conditions": [condition("Stored", state, reason, message)]}
    assert (
        written(Status().with_stored_revision(stored, NOW))["conditions"][:1]
        == literal["conditions"]
    )
    assert read_status({"status": literal}).stored_revision == stored


def test_the_inventory_stored_condition():
    message = f"the list of all 4000 objects has the digest sha256:{SHA}"
    literal = {"conditions": [condition("InventoryStored", "True", "TooLargeForStatus", message)]}
    assert (
        written(Status().with_stored_inventory(INVENTORY, NOW))["conditions"][:1]
        == literal["conditions"]
    )
    assert read_status({"status": literal}).stored_inventory == INVENTORY


CONFUSING = st.sampled_from(
    ["\n", " ", ". It is kept in memory only: ", "revision 9 was not stored"]
)


@given(
    st.integers(0, 2**63 - 1), st.integers(0, 10**6), st.lists(CONFUSING | st.text()).map("".join)
)
def test_both_conditions_can_be_read_back_whatever_the_refusal(number, size, refusal):
    revision, inventory = StoredRevision(number, SHA, size, refusal), StoredInventory(size, SHA)
    status = reread(
        Status().with_stored_revision(revision, NOW).with_stored_inventory(inventory, NOW)
    )
    assert (status.stored_revision, status.stored_inventory) == (revision, inventory)


def test_a_long_refusal_is_cut_and_the_digest_stays():
    status = reread(
        Status().with_stored_revision(msgspec.structs.replace(REVISION, refusal="x" * 99_999), NOW)
    )
    assert status.stored_revision.digest == SHA and all(
        len(c.message) <= 32768 for c in status.conditions
    )


@pytest.mark.parametrize(
    "message",
    [
        "",
        "revision 7",
        f"revision 7 has the digest sha256:{SHA[1:]}. It was rendered as install 1, "
        "with 1 objects deployed before it",
        f"the list of all 1 objects has the digest sha256:{SHA}0",
    ],
)
def test_other_messages_vouch_for_nothing(message):
    conditions = [condition(kind, "True", "", message) for kind in ("Stored", "InventoryStored")]
    status = read_status({"status": {"conditions": conditions}})
    assert status.stored_revision is status.stored_inventory is None


@pytest.mark.parametrize(("digest", "stored"), [(digest_of(1), REVISION), (UPSTREAMS_DIGEST, None)])
def test_the_stored_revision_is_void_once_upstream_has_had_a_turn(digest, stored):
    status = Status(last_processing_digest=digest).with_stored_revision(REVISION, NOW)
    assert status.stored_revision == stored


WRITES = (
    lambda status, now: status.in_state("Ready", "Ready", "all is well", now),
    lambda status, now: status.with_stored_revision(REVISION, now),
    lambda status, now: status.with_stored_inventory(INVENTORY, now),
)


@pytest.mark.parametrize("writes", list(itertools.permutations(WRITES)))
def test_ready_stays_first_and_saying_the_same_changes_nothing(writes):
    status = Status()
    for write in writes:
        status = write(status, NOW)
    assert [each.type for each in status.conditions] == [
        "Ready",
        "Stored",
        "InventoryStored",
        "Bookkeeping",
    ]
    assert all(write(status, NOW + timedelta(hours=1)) == status for write in writes)
    ready, stored, inventory, _ = status.conditions
    assert status.with_stored_revision(None, NOW).conditions[:-1] == (ready, inventory)
    assert status.with_stored_inventory(None, NOW).conditions[:-1] == (ready, stored)


async def read(encoded):
    return await unpack(blob_of(zlib.compress(encoded)), Content)


async def test_content_of_the_first_format_can_be_read():
    assert await read(CONTENT) == Content(
        inputs="abc",
        namespace="shop",
        kube_config=KubeConfig(secret_ref=SecretReference(name="remote", key="value")),
        lookups=(Lookup(["capabilities", ["a.io/v1"], True], "def"),),
        secrets=("hunter2",),
        objects=(Rendered({"kind": "Thing", "n": 2**53 + 1}, "a.yaml"),),
    )


async def test_content_for_the_local_cluster_with_a_later_releases_field_can_be_read():
    content = await read(
        json.dumps(json.loads(CONTENT) | {"kubeConfig": None, "later": 1}).encode()
    )
    assert (content.kube_config, content.namespace) == (None, "shop")


async def test_content_of_another_format_is_refused():
    with pytest.raises(msgspec.ValidationError, match="format"):
        await read(CONTENT.replace(b'"v1"', b'"v2"'))


def test_bookkeeping_is_versioned_json():
    message = (
        '{"format":"v1","running":{"number":7,"digest":"abc","renderedAs":[5,false]},'
        '"inventory":{"size":4000,"digest":"def"},"helmRelease":{"number":1,"helmRevision":3},'
        '"wantedUids":["end"],"deleteHooks":true,"approvedData":["uid"],"paused":["Job a/b"],'
        '"refusedHold":"9","restored":true,"recovered":true,"orphaning":true,"deletionStage":"X"}'
    )
    stored = {"conditions": [condition("Bookkeeping", "True", "Recorded", message)]}
    state = read_status({"status": stored}).bookkeeping
    assert state.running == StoredRevision(7, "abc", rendered_as=RenderedAs(5, False))
    assert state.encode() == message
    assert Status().with_bookkeeping(NOW, restored=False) == Status()


def test_the_sentences_of_an_earlier_release_become_bookkeeping():
    conditions = [
        condition("HelmRelease", "True", "", "revision 1 continues revision 3 of the Helm release"),
        condition("Adopting", "True", "", "waiting for the objects whose UIDs end in: a b"),
        condition("PruneUnchecked", "True", "", "revision 1 pruned"),
        condition("DeleteHooks", "True", "PreDeleteDone", ""),
    ]
    status = reread(read_status({"status": {"conditions": conditions}}))
    assert status.bookkeeping == Bookkeeping(
        helm_release=HelmRelease(1, 3, set_aside=True),
        wanted_uids=("a", "b"),
        deletion_stage="PreDeleteDone",
    )
    assert "PruneUnchecked" not in {each.type for each in status.conditions}


def test_a_saved_status_is_compressed_json():
    item = deployed(config_map("a")).get(Id("", "ConfigMap", "home", "a"))
    text = {"format": "v1", "owner": "uid/shop/app", "status": {"revision": 7}}
    text["inventory"] = [msgspec.to_builtins(item)]
    annotation = base64.b64encode(zlib.compress(json.dumps(text).encode())).decode()
    assert SavedStatus.decode(annotation) == SavedStatus(
        "uid/shop/app", Status(revision=7), (item,)
    )
    assert SavedStatus.decode(annotation[:-9]) is None
