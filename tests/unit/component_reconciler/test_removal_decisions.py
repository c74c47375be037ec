"""`decide_removal`, as a table and by its properties, and what counts as data."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import Key
from holdfast_component_reconciler.api.inventory import SET_CLAIM, Id, id_of
from holdfast_component_reconciler.api.names import ARGO_SYNC_OPTIONS as ARGO
from holdfast_component_reconciler.api.names import (
    DELETE_DATA,
    FLUX_PRUNE,
    OPERATOR,
    PAUSED,
    RESOURCE_POLICY,
)
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.plan.consent import confirmed_uids, consent_to
from holdfast_component_reconciler.plan.data import ClaimUse, is_data
from holdfast_component_reconciler.plan.removal import (
    Facts,
    Occasion,
    Reason,
    Terms,
    Verdict,
    decide_removal,
)
from holdfast_component_reconciler.render.generated import generated_secrets
from tests.unit.component_reconciler.builders import deployed, obj, rendered

PRUNE, ROLLBACK, DELETION, RECREATE, HOOK_CLEANUP = Occasion
DELETE, RETAIN, WAIT, HAND_OVER, ORPHAN = Verdict
SOME, OTHER = (Id("", "PersistentVolumeClaim", "home", "data"),), Key("home", "other")
DATA, MINE = {"is_data": True}, frozenset({"uid"})
OTHERS_DATA = {"takes_along": SOME, "others_data": SOME}
SAYS_DELETE = {f"{OPERATOR}/delete-policy": "delete"}
HOOK = {"helm.sh/hook": "pre-install", f"{OPERATOR}/apply-order": "-1"}


def decide(occasion, kind="ConfigMap", name="a", marks=None, policy="Delete", **given):
    """`given` has fields of `Terms` and of `Facts`."""
    (item,) = deployed(obj(kind, name), digest="", delete_policy=policy)
    terms = {f.name: given.pop(f.name) for f in dataclasses.fields(Terms) if f.name in given}
    live = {"metadata": {"uid": "uid", "annotations": marks or {}}}
    return decide_removal(item, live, Terms(occasion, **terms), Facts(**given))


@pytest.mark.parametrize(
    ("occasion", "case", "verdict", "reason"),
    [
        *((occasion, {}, DELETE, Reason.UNWANTED) for occasion in Occasion),
        *((occasion, DATA, RETAIN, Reason.DATA) for occasion in Occasion),
        (PRUNE, {"holds_marked": SOME, "confirmed": MINE}, RETAIN, Reason.HOLDS_MARKED),
        (DELETION, {"serves": SOME, "confirmed": MINE}, RETAIN, Reason.SERVES_FINALIZER),
        (PRUNE, {"unlocks_leaving": SOME, "confirmed": MINE}, RETAIN, Reason.UNLOCKS),
        (PRUNE, {"unlocks_leaving": SOME, "marks": SAYS_DELETE}, DELETE, Reason.UNWANTED),
        (PRUNE, OTHERS_DATA | {"deletes_data": True}, RETAIN, Reason.TAKES_ALONG),
        (PRUNE, OTHERS_DATA | {"confirmed": MINE}, DELETE, Reason.UNWANTED),
        (PRUNE, {"takes_along": SOME}, RETAIN, Reason.TAKES_ALONG),
        (DELETION, {"unlocks": SOME}, RETAIN, Reason.UNLOCKS),
        (PRUNE, {"unseen_data": ("claims",)}, RETAIN, Reason.UNSEEN_DATA),
        (PRUNE, DATA | {"deletes_data": True}, DELETE, Reason.UNWANTED),
        (RECREATE, DATA | {"marks": SAYS_DELETE}, DELETE, Reason.UNWANTED),
        (DELETION, DATA | {"confirmed": MINE}, DELETE, Reason.UNWANTED),
        (DELETION, DATA | {"confirmed": frozenset({"another"})}, RETAIN, Reason.DATA),
        (ROLLBACK, DATA | {"deletes_data": True}, RETAIN, Reason.DATA),
        (ROLLBACK, {"kind": "Namespace"}, RETAIN, Reason.ROLLBACK),
        (ROLLBACK, {"kind": "Namespace", "confirmed": MINE}, DELETE, Reason.UNWANTED),
        (PRUNE, DATA | {"confirmed": MINE, "users": ("Pod a",)}, WAIT, Reason.IN_USE),
        (PRUNE, {"confirmed": MINE, "holds_retained": SOME}, RETAIN, Reason.HOLDS_RETAINED),
        (PRUNE, {"holds_rendered": SOME}, WAIT, Reason.HOLDS_RENDERED),
        (DELETION, {"holds_orphans": SOME}, ORPHAN, Reason.HOLDS_ORPHAN),
        (PRUNE, {"others_inside": SOME}, WAIT, Reason.OTHERS_INSIDE),
        (PRUNE, {"marks": {PAUSED: "true"}}, WAIT, Reason.PAUSED),
        (DELETION, {"users": ("Pod a",)}, WAIT, Reason.IN_USE),
        (DELETION, {"unseen_users": ("pods",)}, WAIT, Reason.UNSEEN_USERS),
        (DELETION, {"users": ("Pod a",), "hurried": True}, RETAIN, Reason.IN_USE),
        (DELETION, {"users": ("Pod a",), "ignores_users": True}, DELETE, Reason.UNWANTED),
        (DELETION, {"retained_users": ("Pod a",)}, RETAIN, Reason.RETAINED_USER),
        (HOOK_CLEANUP, {"users": ("Pod a",)}, DELETE, Reason.UNWANTED),
        (PRUNE, DATA | {"receiver": OTHER}, HAND_OVER, Reason.ASKED_FOR),
        (PRUNE, {"heir": OTHER}, WAIT, Reason.MOVED),
        (PRUNE, {"possible_heir": OTHER}, WAIT, Reason.MAY_HAVE_MOVED),
        (ROLLBACK, {"possible_heir": OTHER}, DELETE, Reason.UNWANTED),
        (DELETION, {"possible_heir": OTHER}, DELETE, Reason.UNWANTED),
        (DELETION, {"heir": OTHER}, HAND_OVER, Reason.MOVED),
        (DELETION, {"detaches": True, "marks": SAYS_DELETE}, ORPHAN, Reason.DETACHED),
        (DELETION, {"orphans": True}, ORPHAN, Reason.DELETE_POLICY),
        (DELETION, {"orphans": True, "marks": SAYS_DELETE}, DELETE, Reason.UNWANTED),
        (PRUNE, {"policy": "OrphanOnApply"}, ORPHAN, Reason.DELETE_POLICY),
        (DELETION, {"policy": "OrphanOnApply"}, DELETE, Reason.UNWANTED),
        (DELETION, {"policy": "OrphanOnDelete"}, ORPHAN, Reason.DELETE_POLICY),
        (PRUNE, {"marks": {RESOURCE_POLICY: " Keep"}}, ORPHAN, Reason.KEEP_MARKER),
        (DELETION, {"marks": {FLUX_PRUNE: "disabled"}}, ORPHAN, Reason.KEEP_MARKER),
        (PRUNE, {"marks": {ARGO: "Replace=true, Prune=false"}}, ORPHAN, Reason.KEEP_MARKER),
        (DELETION, {"marks": {ARGO: "Prune=false"}}, DELETE, Reason.UNWANTED),
        (DELETION, {"marks": {ARGO: "Delete=false"}}, ORPHAN, Reason.KEEP_MARKER),
        (PRUNE, {"marks": {ARGO: "Delete=false"}}, DELETE, Reason.UNWANTED),
        (
            PRUNE,
            {"marks": {ARGO: "Prune=confirm"}, "deletes_data": True},
            RETAIN,
            Reason.CONFIRMATION,
        ),
        (PRUNE, {"marks": HOOK}, ORPHAN, Reason.PAST_HOOK),
        (DELETION, {"marks": HOOK}, DELETE, Reason.UNWANTED),
        (DELETION, {"kind": "Namespace", "name": "kube-system"}, ORPHAN, Reason.PERMANENT),
        (DELETION, {"kind": "Namespace", "name": "home", "home": "home"}, ORPHAN, Reason.PERMANENT),
        (DELETION, {"kind": "Namespace", "name": "home"}, DELETE, Reason.UNWANTED),
        (PRUNE, DATA | {"policy": SET_CLAIM}, RETAIN, Reason.DATA),
        (PRUNE, DATA | {"policy": SET_CLAIM, "reclaimed": True}, ORPHAN, Reason.SET_CLAIM),
        (PRUNE, DATA | {"policy": SET_CLAIM, "deletes_data": True}, ORPHAN, Reason.SET_CLAIM),
    ],
)
def test_the_decision(occasion, case, verdict, reason):
    removal = decide(occasion, **case)
    assert (removal.verdict, removal.reason) == (verdict, reason)
    assert "{" not in removal.why


FACTS = {
    "receiver": OTHER,
    "heir": OTHER,
    "possible_heir": OTHER,
    "is_data": True,
    "reclaimed": True,
    "uncounted": "a failure",
    **dict.fromkeys(("takes_along", "unlocks", "others_inside"), SOME),
    **dict.fromkeys(("holds_rendered", "holds_orphans", "holds_retained", "holds_kept"), SOME),
    **dict.fromkeys(("holds_marked", "others_data", "unlocks_leaving", "serves"), SOME),
    **dict.fromkeys(("unseen_data", "retained_users", "users", "unseen_users"), ("some",)),
}
MARKS = {
    RESOURCE_POLICY: "keep",
    FLUX_PRUNE: "disabled",
    ARGO: "Prune=false,Delete=false",
    PAUSED: "true",
    **HOOK,
    **SAYS_DELETE,
}


def some_of(given):
    return st.sets(st.sampled_from(sorted(given)), max_size=2).map(
        lambda s: {k: given[k] for k in s}
    )


CASES = st.fixed_dictionaries(
    {
        "occasion": st.sampled_from(Occasion),
        "kind": st.sampled_from(["ConfigMap", "PersistentVolumeClaim", "Namespace", "Job"]),
        "marks": some_of(MARKS),
        "policy": st.sampled_from(["Delete", "Delete", "Orphan", "OrphanOnApply", SET_CLAIM]),
        "confirmed": st.sampled_from([frozenset(), MINE, frozenset({"another"})]),
        **dict.fromkeys(("deletes_data", "orphans", "ignores_users", "hurried"), st.booleans()),
    }
)


def test_the_properties_cover_every_fact():
    assert FACTS.keys() == {field.name for field in dataclasses.fields(Facts)}


@given(
    CASES,
    some_of(FACTS),
    st.sampled_from(["is_data", "takes_along", "unlocks", "unseen_data"]),
)
def test_data_goes_only_on_someones_word(case, facts, loss):
    removal = decide(**case, **facts | {loss: FACTS[loss]})
    word = case["confirmed"] == MINE or case["deletes_data"] or case["marks"].keys() & SAYS_DELETE
    assert removal.verdict is not DELETE or (word and removal.loss)


@given(CASES, some_of(FACTS), some_of(FACTS))
def test_a_further_fact_never_leads_to_a_deletion(case, facts, more):
    if decide(**case, **facts).verdict is not DELETE:
        assert decide(**case, **facts | more).verdict is not DELETE


@given(CASES, some_of(FACTS), st.sampled_from([RESOURCE_POLICY, FLUX_PRUNE, ARGO]))
def test_a_keep_marker_holds_against_every_consent(case, facts, marker):
    case["marks"] |= {marker: MARKS[marker]}
    if case["occasion"] in (PRUNE, ROLLBACK, DELETION):
        assert decide(**case, **facts).verdict in (ORPHAN, HAND_OVER, RETAIN)


@given(CASES, some_of(FACTS))
def test_a_detached_component_deletes_nothing_and_waits_for_nothing(case, facts):
    removal = decide(**case | {"occasion": DELETION}, detaches=True, **facts)
    assert removal.verdict in (ORPHAN, HAND_OVER)


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("PersistentVolumeClaim", {"spec": {}}, False),
        ("PersistentVolumeClaim", {"spec": {"volumeName": "v"}}, True),
        ("PersistentVolume", {}, True),
        ("Widget", {}, True),
        ("Secret", {}, False),
    ],
)
def test_what_is_data(kind, body, expected):
    live = obj(kind, "a", body=body)
    assert is_data(id_of(live), live, [TypePattern(group="example.com", kind="*")]) is expected


def test_a_pods_ephemeral_volume_is_no_data():
    live = obj("PersistentVolumeClaim", "web-1-scratch", body={"spec": {"volumeName": "v"}})
    live["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "web-1"}]
    assert not is_data(id_of(live), live, [])


def test_which_claims_a_revision_uses():
    pod = {"volumes": [{"persistentVolumeClaim": {"claimName": "mounted"}}]}
    spec = {"template": {"spec": pod}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    objects = obj("StatefulSet", "db", body={"spec": spec}), obj("PersistentVolumeClaim", "own")
    use = ClaimUse.of(rendered(objects), "home", "home")
    names = "mounted", "own", "data-db-12", "data-db-x", "data-db2-0", "other"
    assert [name for name in names if use.has(SOME[0]._replace(name=name))] == list(names[:3])


def test_a_secret_is_generated_if_its_value_is_not_in_the_source():
    secrets = rendered(
        [
            obj("Secret", "drawn", body={"stringData": {"a": "x7Gq", "b": "admin"}}),
            obj("Secret", "written", body={"data": {"a": "YWRtaW4=", "b": None}}),
        ]
    )
    assert generated_secrets(secrets, "admin {{ randAlphaNum 4 }}") == ("drawn",)
    assert generated_secrets(secrets, "admin {{ .a }}") == ()


def test_a_confirmation_lapses_with_its_revision():
    annotations = consent_to(["b", "a"], Status(revision=3))
    assert annotations == {DELETE_DATA: "3:a,b"}
    assert confirmed_uids(annotations, Status(revision=3)) == {"a", "b"}
    assert confirmed_uids(annotations, Status(revision=4)) == set()
