"""Which changes to a Component's inputs need a new render."""

import base64

import pytest

from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.names import CONFIRM_PRUNE, PRUNE_LIMIT, REQUESTED_AT
from holdfast_component_reconciler.inputs.references import read_references
from tests.unit.component_reconciler.builders import (
    component,
)

SPEC = {
    "values": {"a": 1, "b": 2},
    "valuesFrom": [{"name": "settings"}],
    "postBuild": {"substituteFrom": [{"name": "variables"}]},
    "decryption": {"secretRef": {"name": "keys"}},
}
SECRETS = {
    "settings": {"values": "c: 3"},
    "variables": {"A": "1"},
    "keys": {"a.agekey": "first"},
    "remote": {"value": "a kubeconfig"},
}


async def digests(secrets=None, artifact=None, **changes):
    async def read(_, key):
        data = (SECRETS | (secrets or {}))[key.name]
        return {"data": {k: base64.b64encode(v.encode()).decode() for k, v in data.items()}}

    subject = component(**SPEC | changes)
    offered = Artifact(**{"url": "first", "digest": "d1", "revision": "r1"} | (artifact or {}))
    inputs = Inputs(await read_references(subject, read, None), ResolvedArtifact(offered))
    return inputs.render_digest(subject), inputs.digest


def post_build(**fields):
    return {"postBuild": SPEC["postBuild"] | fields}


@pytest.mark.parametrize(
    "change",
    [
        {"artifact": {"digest": "d2"}},
        {"artifact": {"revision": "r2"}},
        {"sourceRef": {"blueprint": {"name": "other"}}},
        {"sourceRef": {"blueprint": {"name": "app", "namespace": "other"}}},
        {"sourceRef": {"fluxBucket": {"name": "app"}}},
        {"path": "sub"},
        {"templating": "Disabled"},
        {"namespace": "other"},
        {"name": "other"},
        {"kubeConfig": {"secretRef": {"name": "remote"}}},
        {"values": {"a": "1", "b": 2}},
        {"values": {"a": True, "b": 2}},
        {"values": {"a": 1, "b": 2, "d": None}},
        {"valuesFrom": []},
        {"decryption": None},
        post_build(substitute={"A": "2"}),
        post_build(patches=[{"patch": "a"}]),
        post_build(images=[{"name": "a", "newTag": "2"}]),
        {"secrets": {"settings": {"values": "c: 4"}}},
        {"secrets": {"variables": {"A": "2"}}},
        {"secrets": {"keys": {"a.agekey": "second"}}},
    ],
    ids=str,
)
async def test_what_a_render_reads_starts_a_revision_and_a_render(change):
    (render, revision), (new_render, new_revision) = await digests(), await digests(**change)
    assert new_render != render and new_revision != revision


@pytest.mark.parametrize(
    "change",
    [
        *[
            {each: "7m"}
            for each in ("timeout", "requeueInterval", "retryInterval", "reapplyInterval")
        ],
        {"sticky": True},
        {"healthCheckExprs": [{"apiVersion": "a.io/v1", "current": "true"}]},
        {"templating": "Enabled"},
        {"suspend": True},
        {"digest": "d1", "revision": "r1"},
        {"adoptionPolicy": "Always"},
        {"updatePolicy": "Replace"},
        {"deletePolicy": "Orphan"},
        {"missingNamespacesPolicy": "DoNotCreate"},
        {"additionalManagedTypes": [{"group": "a.io", "kind": "*"}]},
        {"dependencies": [{"name": "other"}]},
        {"serviceAccountName": "deployer"},
        {"annotations": {"a": "b", PRUNE_LIMIT: "30%"}},
        {"namespace": "home", "name": "app"},
        {"sourceRef": {"blueprint": {"name": "app", "namespace": "home"}}},
        {"values": {"a": 1, "b": 2, "c": 3}, "valuesFrom": []},
        {"secrets": {"settings": {"values": "c: 3  # a comment"}}},
        {"secrets": {"settings": {"values": "c: 3\na: overridden"}}},
    ],
    ids=str,
)
async def test_other_edits_start_a_revision_of_the_stored_objects(change):
    (render, revision), (new_render, new_revision) = await digests(), await digests(**change)
    assert new_render == render and new_revision != revision


@pytest.mark.parametrize(
    "change",
    [
        {"artifact": {"url": "signed anew"}},
        {"values": {"b": 2, "a": 1}},
        {"annotations": {REQUESTED_AT: "now", CONFIRM_PRUNE: "7"}},
        {"secrets": {"settings": {"values": "c: 3", "unused": "x"}}},
    ],
    ids=str,
)
async def test_what_starts_neither(change):
    assert await digests(**change) == await digests()


async def test_stored_revisions_go_on_matching_their_inputs():
    """If this digest changes, an upgrade renders every Component again, with new random values."""
    render, _ = await digests()
    assert render == "e30e14e6ca2366e417c673f6c0bc8ba6b11d98ac1c7d3d49eca121c8401dfa57"
