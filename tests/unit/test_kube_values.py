"""Decoding, error classification and the cache."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common.kube import codec, errors
from holdfast_common.kube.cache import Cache
from holdfast_common.kube.objects import Entry, Key


async def test_lines_do_not_depend_on_how_the_stream_is_cut():
    stream = b'{"a":1}\n\n{"b":22}\n{"c":333}\n'

    async def chunks(data, size):
        for at in range(0, len(data), size):
            yield data[at : at + size]

    for size in range(1, len(stream) + 1):
        assert [line async for line in codec.lines(chunks(stream, size))] == stream.split()
    with pytest.raises(errors.NoReply):
        [line async for line in codec.lines(chunks(stream[:-3], 4))]


def test_extreme_nesting_is_cut_in_lists_and_refused_in_a_single_read():
    raw = b'{"s":"[\\"{","deep":' + b"[" * 200_000 + b"]" * 200_000 + b',"after":1}'
    value = codec.decode(raw, lossy=True)
    assert (value["s"], value["after"]) == ('["{', 1)
    with pytest.raises(errors.KubeError, match="nested too deeply"):
        codec.decode(raw)


@pytest.mark.parametrize(
    ("code", "status", "kind"),
    [
        (404, {"details": {"name": "a"}}, errors.NotFound),
        (404, {"details": {}}, errors.NotServed),
        (409, {"reason": "AlreadyExists"}, errors.AlreadyExists),
        (410, {}, errors.Expired),
        (504, {"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}, errors.Expired),
        (504, {}, errors.ServerError),
        (405, {}, errors.ApiError),
    ],
)
def test_a_status_is_classified(code, status, kind):
    body = json.dumps({"kind": "Status", **status}).encode()
    assert type(errors.error_from_response(code, body, None)) is kind


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)]
)
def test_retry_after_and_plain_text_bodies(header, seconds):
    error = errors.error_from_response(429, b"\xffslow down", header)
    assert error.retry_after == seconds and "slow down" in str(error)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.lists(st.integers(0, 3)))))
def test_an_index_always_agrees_with_a_scan(changes):
    cache = Cache()
    index = cache.add_index(lambda entry: entry.fields)
    for name, terms in changes:
        key = Key("ns", name)
        cache.put(key, None if terms is None else Entry(key, "uid", "1", 1, None, (), terms))
        assert set(index.terms()) == {term for entry in cache for term in entry.fields}
        for term in range(4):
            assert {e.key for e in index.find(term)} == {e.key for e in cache if term in e.fields}
