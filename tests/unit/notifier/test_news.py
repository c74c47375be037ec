"""What is news, and the status of a commit, over random histories."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from holdfast_common import Key
from holdfast_notifier.commits import statuses_of
from holdfast_notifier.ledger import MOST_WAITING, Ledger, Notice
from holdfast_notifier.messages import message_of
from holdfast_notifier.news import DEFAULT_EVENTS, Hearing, Mark, Told, news_of
from holdfast_notifier.subjects import Fact, Revision, Subject

HEARING = Hearing(frozenset(DEFAULT_EVENTS), "2026-01-01T00:00:00Z")
BUSY = Subject((), (), False, False, Revision(), Revision(), git="h/shop")
BLAMING_B = Fact("", revision=Revision("main@sha1:b"))


@given(
    st.lists(st.tuples(st.sampled_from(["ready", "busy", "failed"]), st.booleans()), max_size=40)
)
def test_failures_and_recoveries_alternate_and_none_goes_untold(history):
    mark, subject, told, untold = Mark(), BUSY, [], False
    for at, (state, is_seen) in enumerate([*history, ("ready", True)]):
        trouble = Fact("one content", event="Failed") if state == "failed" else None
        if trouble and not subject.trouble:
            failure = replace(trouble, at=f"2026-01-02T00:00:{at:02}Z")
            subject, untold = replace(subject, last_failure=failure), True
        subject = replace(subject, ready=state == "ready", trouble=trouble)
        if is_seen:
            news, mark = news_of(subject, None, mark, HEARING, Told())
            told += [each.event for each in news]
            assert news_of(subject, None, mark, HEARING, Told()) == ([], mark)
            assert not untold or news or told[-1] == "Failed"
            untold = False
    assert told == ["Failed", "Recovered"] * (len(told) // 2)


def at(commit, second, **fields):
    seen_at = f"2026-01-02T00:00:{second:02}Z"
    return replace(
        BUSY, latest=Revision(f"main@sha1:{commit}"), seen_at=seen_at, **{"ready": True} | fields
    )


def states(*components, **sets):
    keyed = [(Key("ns", str(number)), each) for number, each in enumerate(components)]
    found = statuses_of(keyed, {Key("ns", name): each for name, each in sets.items()}, HEARING)
    return {(place.cluster, place.commit): status.state for place, status in found.items()}


def test_a_commit_is_green_only_once_all_who_follow_its_branch_are_ready_at_it():
    assert states(at("b", 2), at("a", 1)) == {("", "b"): "pending"}
    assert states(at("b", 2), at("a", 1, parked=True, ready=False)) == {("", "b"): "success"}
    assert states(at("b", 2), at("a", 1, follows="other")) == {
        ("", "b"): "success",
        ("", "a"): "success",
    }
    failed = at("b", 3, ready=False, trouble=BLAMING_B, cluster="prod")
    assert states(at("b", 2), failed) == {("", "b"): "success", ("prod", "b"): "failure"}


def test_a_sets_commit_is_pending_where_its_wave_has_not_come():
    members = at("b", 2, set="shop", cluster="dev"), at("a", 3, set="shop", cluster="prod")
    assert states(*members, shop=at("b", 0)) == {("dev", "b"): "success", ("prod", "b"): "pending"}
    given_up = at("b", 0, trouble=Fact("", event="RolledBack"))
    assert set(states(*members, shop=given_up).values()) == {"failure"}


def test_holding_or_suspending_a_failed_component_leaves_its_commit_red():
    for fields in ({"trouble": BLAMING_B}, {"unmended": "b"}):
        parked = at("b", 2, ready=False, parked=True, **fields)
        assert states(at("b", 2), parked) == {("", "b"): "failure"}


def test_a_sets_commit_waits_for_suspended_members_and_for_those_to_come():
    dev, prod = at("b", 2, set="shop"), at("a", 1, set="shop", parked=True, ready=False)
    assert states(dev, prod, shop=at("b", 0)) == {("", "b"): "pending"}
    assert states(dev, shop=at("b", 0, size=2)) == {("", "b"): "pending"}


def test_a_backlog_keeps_the_worst_and_the_newest_and_counts_the_rest():
    def notice(event, name):
        return Notice(event, "Component", "ns", name, "here", "", Revision(), Revision(), "", "")

    ledger = Ledger(1, "")
    deployed = [notice("Deployed", f"c{at}") for at in range(MOST_WAITING + 5)]
    for each in (notice("Failed", "early"), *deployed, notice("Recovered", "early")):
        ledger.add(each)
    ledger.add(notice("Failed", "payments"))
    notices, overflow = list(ledger.waiting), Counter(ledger.overflow)
    message = message_of(notices, overflow, "here", "ns")
    assert "2 failed, 1 recovered, 105 deployed" in message.title
    assert "payments has failed" in message.lines[0] and "early has recovered" in message.lines[1]
    assert message.lines[-1].endswith("-n ns")
    ledger.add(late := notice("Failed", "late"))
    ledger.sent(notices, overflow)
    assert (ledger.waiting, ledger.overflow) == ([late], {})
