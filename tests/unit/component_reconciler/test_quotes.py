"""What is passed on of an API server's refusal, and of earlier revisions' values."""

import pytest

from holdfast_common import ApiError
from holdfast_component_reconciler.api.names import IGNORE_FIELDS
from holdfast_component_reconciler.api.revision import Content
from holdfast_component_reconciler.apply.errors import describe_refusal
from holdfast_component_reconciler.health.kstatus import assess
from holdfast_component_reconciler.redaction.api_errors import sanitize_api_error
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.revisions.retirement import retired
from tests.unit.component_reconciler.builders import config_map, deployed, manifests, obj, rendered

SENT = {"kind": "Thing", "spec": {"port": 70000, "labels": {"app": "web"}, "pin": 77}}
DENIED = 'admission webhook "check" denied the request'


def told(message, sent=SENT, secrets=("77",)):
    redactor = None if secrets is None else Redactor(secrets)
    return sanitize_api_error(ApiError(422, message), redactor, sent).removesuffix(" (HTTP 422)")


@pytest.mark.parametrize(
    ("message", "passed_on"),
    [
        ("port: Invalid value: 70000: too high", None),
        ('labels: Invalid value: {"app":"web"}: no match', None),
        ('[a: Invalid value: "": empty, b: Duplicate value: "web"]', None),
        (f"{DENIED}:\n\nrule one:\n  no good", None),
        ("pin: Invalid value: 77: too low", "pin: Invalid value: ***: too low"),
        ('a: Invalid value: "old: \\"x\\"": immutable', "a: Invalid value: immutable"),
        ('a: Invalid value: {"app":"old"}: immutable', "a: Invalid value: immutable"),
        ('a: Invalid value: core.Spec{A:"]", B:(*int)(nil)}: no', "a: Invalid value: no"),
        ('[a: Not found: "old", b: Required value]', "[a: Not found, b: Required value]"),
        ('a: Invalid value: {"never closed: old', "a: Invalid value"),
        (".a: expected string, got &value.value{Value:1}", ".a: expected string"),
        ('spec: Forbidden: no\n@@ -1,3 +1,3 @@\n- "old"\n+ "new"', "spec: Forbidden: no"),
        ('spec: Forbidden: no\n\xa0\xa0core.PodSpec{\n-\xa0Value: "old"', "spec: Forbidden: no"),
    ],
)
def test_only_harmless_values_of_the_manifest_are_quoted(message, passed_on):
    assert told(message) == (passed_on or message)


def test_nothing_of_a_secret_is_quoted():
    secret = {"kind": "Secret", "type": "mine"}
    assert (
        told('type: Invalid value: "mine": immutable', secret) == "type: Invalid value: immutable"
    )
    assert told("data[a]: invalid character 'x' here", secret) == "data[a]: invalid character here"
    assert told(f'{DENIED}: "77" is short', secret) == f"{DENIED}: *** is short"


def test_while_the_secrets_are_not_known_nobody_is_quoted():
    failed = obj("Pod", "a", body={"status": {"phase": "Failed", "message": "anything"}})
    assert told(f"{DENIED}: anything", secrets=None) == DENIED
    assert assess(failed, None)[:2] == ("Failed", "its status says why")


def test_a_live_value_in_a_secrets_place_is_masked_whatever_its_age():
    def thing(password, mode):
        return obj("Widget", "a", body={"spec": {"password": password, "mode": mode}})

    (manifest,), error = manifests(thing("new-9q2z", "quick")), ApiError(400, "old-7f3k, steady")
    why = describe_refusal(error, manifest, thing("old-7f3k", "steady"), Redactor(["new-9q2z"]))
    assert why == "***, steady (HTTP 400)"


@pytest.mark.parametrize(
    ("annotations", "item", "kept"),
    [
        ({}, {}, ("second",)),
        ({}, {"phase": "ScheduledForApplication"}, ("second", "first")),
        ({}, {"digest": "__once__"}, ("second", "first")),
        ({IGNORE_FIELDS: "data.key"}, {}, ("second", "first")),
    ],
)
def test_older_values_are_kept_only_while_an_object_may_have_them(annotations, item, kept):
    body = config_map("a")
    body["metadata"]["annotations"] = annotations
    previous = Content("", "", None, (), ("second", "same"), rendered([body]), retired=("first",))
    new = Content("", "", None, (), ("third", "same"), ())
    assert retired(new, previous, deployed(body, **item)) == kept
