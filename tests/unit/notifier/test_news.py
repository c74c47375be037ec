"""What is news, and the status of a commit, over random histories."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from holdfast_common import Key
from holdfast_notifier.commits import statuses_of
from holdfast_notifier.news import DEFAULT_EVENTS, Hearing, Mark, news_of
from holdfast_notifier.subjects import Fact, Revision, Subject

HEARING = Hearing(frozenset(DEFAULT_EVENTS), "2026-01-01T00:00:00Z")
BUSY = Subject((), (), False, False, Revision(), Revision(), git="h/shop")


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
            news, mark = news_of(subject, None, mark, HEARING, set_speaks=False)
            told += [each.event for each in news]
            assert news_of(subject, None, mark, HEARING, set_speaks=False) == ([], mark)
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
    assert states(at("b", 2), at("a", 1, parked=True)) == {("", "b"): "success"}
    assert states(at("b", 2), at("a", 1, follows="other")) == {
        ("", "b"): "success",
        ("", "a"): "success",
    }
    failed = at("b", 3, ready=False, trouble=Fact(""), cluster="prod")
    assert states(at("b", 2), failed) == {("", "b"): "success", ("prod", "b"): "failure"}


def test_a_sets_commit_is_pending_where_its_wave_has_not_come():
    members = at("b", 2, set="shop", cluster="dev"), at("a", 3, set="shop", cluster="prod")
    assert states(*members, shop=at("b", 0)) == {("dev", "b"): "success", ("prod", "b"): "pending"}
    given_up = at("b", 0, trouble=Fact("", event="RolledBack"))
    assert set(states(*members, shop=given_up).values()) == {"failure"}
