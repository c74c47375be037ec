"""The format of records, fairness between shares, and the list of gaps."""

import base64
import contextlib
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_recycle_bin.checkpoint import DOWN, EVICTED, MISSED, Gap, read_checkpoint, with_gap
from holdfast_recycle_bin.eviction import StoredBatch, family_of, to_evict
from holdfast_recycle_bin.records import Chunk, Damaged, Record, decode_batch

#: A batch in the format v1, which every later release has to read.
V1 = base64.b64decode(
    "gqZmb3JtYXSidjGmY2h1bmtzkYKncmVjb3Jkc8SAeJw1jbsKAjEURP/l1ouwhQip/QPBZtniuhkwGJOQl8XivzsR"
    "7ebMyeQuu6AjVDFyhkeFlUmas+TGpBTz4ciQ3BW5uBho+kyVfMvqSQVbRi2sHi6M4eVbkIM+UZJuGK/uMf0qkr0x"
    "9/+Hp0m40HHcyBjGV6ATs0iU9b1+AKmNM6inb2JqZWN0c8QdeJyLrlZKSSxJVLKqVgISSpHptrZKtbWxAFY8Bx4="
)


def read(data):
    return [(chunk.read_records(), chunk.read_objects()) for chunk in decode_batch(data)]


def test_the_first_formats_are_read():
    record = Record(
        "Deleted", "u", 1.5, "", "v1", "secrets", "Secret", "shop", "db", 7, "t", ("o",)
    )
    assert read(V1) == [([record], [{"data": {"a": "Yg=="}}])]
    text = (
        '{"format":"v1","at":2.0,"cursors":{"secrets":"7"},"behind":{"pods":1.0},'
        '"gaps":[{"reason":"Missed","since":0.0,"until":1.0,"names":["secrets"]}]}'
    )
    checkpoint = read_checkpoint({"metadata": {"annotations": {"holdfast.dev/checkpoint": text}}})
    assert (checkpoint.at, checkpoint.cursors, checkpoint.behind) == (
        2,
        {"secrets": "7"},
        {"pods": 1},
    )
    assert checkpoint.gaps == (Gap(MISSED, 0, 1, ("secrets",)),)


def test_any_damage_is_noticed_or_harmless():
    for at in range(len(V1)):
        with pytest.raises(Damaged):
            read(V1[:at])
        with contextlib.suppress(Damaged):
            assert read(V1[:at] + bytes([V1[at] ^ 1]) + V1[at + 1 :]) == read(V1)


def test_a_chunk_that_expands_past_the_limit_is_refused():
    with pytest.raises(Damaged, match="limit of 64 MiB"):
        Chunk(zlib.compress(b" " * (65 << 20), 1), b"").read_records()


SHARES = st.sampled_from(["shop", "billing", "ci-1", "ci-2", "ci-xkcdz", "/nodes.example.com"])


@given(st.lists(st.tuples(SHARES, st.integers(1, 50))), st.integers(0, 400))
def test_eviction_makes_room_and_spares_whoever_has_a_fair_part(sizes, limit):
    batches = [StoredBatch(at, str(at), *pair) for at, pair in enumerate(sizes)]
    evicted = list(to_evict(batches, limit))
    kept = [batch for batch in batches if batch not in evicted]
    assert sum(batch.size for batch in kept) <= limit
    families = {family_of(batch.share) for batch in batches}
    for batch in evicted:
        family = family_of(batch.share)
        assert sum(b.size for b in batches if family_of(b.share) == family) > limit / len(families)
        assert all(b.written_at > batch.written_at for b in kept if b.share == batch.share)


def test_a_flood_of_small_namespaces_spares_a_larger_one():
    flood = [StoredBatch(at, str(at), f"preview-{at}", 1) for at in range(1, 200)]
    precious = StoredBatch(0, "0", "shop", 30)
    assert precious not in to_evict([precious, *flood], 100)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([DOWN, MISSED, EVICTED]), st.integers(0, 999), st.integers(0, 40)
        ),
        min_size=100,
        max_size=200,
    )
)
def test_the_list_of_gaps_is_bounded_and_forgets_none(entries):
    added, gaps = [Gap(reason, at, at + 1, (str(name),)) for reason, at, name in entries], ()
    for gap in added:
        gaps = with_gap(gaps, gap)
    assert len(gaps) <= 90
    for gap in added:
        around = (g for g in gaps if g.reason == gap.reason and g.since <= gap.since < g.until)
        assert any(not g.names or gap.names[0] in g.names for g in around)
