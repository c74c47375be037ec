"""Packing what is stored, and the cache that holds it."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import Key
from holdfast_component_reconciler.revisions.blobs import BlobCache, blob_of, pack, unpack

A, B, C, D = KEYS = [Key("ns", each) for each in "abcd"]


def sized(size):
    return blob_of(b"x" * size)


def holders(cache):
    return [key for key in KEYS if cache.get(key, "revision")]


@pytest.fixture
def full():
    cache = BlobCache(30)
    for key in (A, B, C):
        cache.put(key, "revision", sized(10))
    return cache


@pytest.mark.parametrize("count", [0, 1, 2000])
async def test_a_blob_has_the_digest_of_its_bytes_and_unpacks(count):
    value = [f"é{hashlib.sha256(bytes(at)).hexdigest()}" for at in range(count)]
    blob = await pack(value)
    assert blob.digest == hashlib.sha256(blob.data).hexdigest() and blob == await pack(value)
    assert await unpack(blob, list[str]) == value


@pytest.mark.parametrize(
    ("used", "irreplaceable", "size", "left"),
    [
        ([], [], 0, [A, B, C, D]),
        ([], [], 10, [B, C, D]),
        ([], [], 11, [C, D]),
        ([], [], 99, [D]),
        ([A], [], 10, [A, C, D]),
        ([B, A], [], 20, [A, D]),
        ([], [A], 10, [A, C, D]),
        ([], [A, C], 99, [A, C, D]),
    ],
)
def test_the_longest_unused_make_room(full, used, irreplaceable, size, left):
    full.irreplaceable.update(irreplaceable)
    for key in used:
        assert full.find(key, sized(10).digest) == sized(10)
    full.put(D, "revision", sized(size))
    assert holders(full) == left


@pytest.mark.parametrize(
    ("free", "left"),
    [
        (lambda cache: cache.put(C, "revision", sized(0)), [A, B, C, D]),
        (lambda cache: cache.drop(C, ["revision", "unknown"]), [A, B, D]),
        (lambda cache: cache.forget(C), [A, B, D]),
    ],
)
def test_what_is_replaced_or_dropped_frees_its_room(full, free, left):
    free(full)
    full.put(D, "revision", sized(10))
    assert holders(full) == left


def test_a_blob_is_found_in_any_role_but_only_for_its_component(full):
    full.put(C, "inventory", blob := sized(1))
    assert [full.find(key, blob.digest) for key in (B, C, D)] == [None, blob, None]


def test_a_forgotten_component_is_no_longer_irreplaceable(full):
    full.irreplaceable.add(A)
    full.forget(A)
    assert holders(full) == [B, C] and not full.irreplaceable


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from("ri"), st.integers(0, 40))))
def test_only_the_newest_and_the_irreplaceable_may_exceed_the_capacity(puts):
    cache, precious = BlobCache(30), {}
    cache.irreplaceable.add(A)
    for key, role, size in puts:
        cache.put(key, role, blob := sized(size))
        precious |= {role: blob} if key == A else {}
        held = [(k, found) for k in KEYS for r in "ri" if (found := cache.get(k, r))]
        assert cache.get(key, role) == blob
        assert all(cache.get(A, r) == each for r, each in precious.items())
        assert sum(len(e.data) for _, e in held) <= 30 or {k for k, _ in held} <= {A, key}
