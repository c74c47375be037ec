import json

import pytest
from yarl import URL

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.docker_config import login_for
from holdfast_component_reconciler.sources.login import Login, origin_of
from holdfast_component_reconciler.sources.oci.reference import Repository, as_tag, split_url


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("oci://example.com:5000/a/b_c/", "https://example.com:5000/v2/a/b_c"),
        ("oci://[::1]:5000/a", "https://[::1]:5000/v2/a"),
        ("oci://docker.io/a", "https://registry-1.docker.io/v2/library/a"),
        ("oci://index.docker.io/a/b", "https://registry-1.docker.io/v2/a/b"),
    ],
)
def test_where_a_repository_is_served(url, api):
    assert Repository.at(url).address("tags", "list") == f"{api}/tags/list"


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("example.com/a", "oci://HOST/NAME"),
        ("https://example.com/a", "oci://HOST/NAME"),
        ("oci://example.com", "oci://HOST/NAME"),
        ("oci://example.com:99999/a", "oci://HOST/NAME"),
        ("oci://a:s3cret@example.com/a", "cannot have a user"),
        ("oci://a:s3/cret@example.com/a", "cannot have a user"),
        ("oci://example.com/a:1.0", "has a tag or digest"),
        ("oci://example.com/a@sha256:12", "has a tag or digest"),
        *((f"oci://example.com/{e}", "no name") for e in ("a/../b", "a?b", "a#b", "a%2fb", "A")),
    ],
)
def test_what_is_no_repository_is_refused(url, complaint):
    with pytest.raises(ComponentError, match=complaint) as caught:
        Repository.at(url)
    assert "s3" not in str(caught.value)


@pytest.mark.parametrize("tag", ["../a", "a?b", "a\n", "-a", "é", "a" * 129])
def test_what_is_no_tag_is_refused(tag):
    with pytest.raises(ComponentError, match="is not a tag"):
        as_tag(tag)


def test_a_url_in_an_index_may_have_a_tag_a_digest_or_neither():
    digest = f"sha256:{'a' * 64}"
    for end, reference in (("", ""), (":1.0.0+b", "1.0.0_b"), (f":1@{digest}", digest)):
        assert split_url(f"oci://a:1/b{end}") == (Repository.at("oci://a:1/b"), reference)


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://r.example.com/team/a", "r.example.com/team"),
        ("https://r.example.com/teams/a", "https://R.example.com"),
        ("https://s.example.com/a", "*.example.com"),
        ("https://r.example.com:5000/a", "r.example.com:5000"),
        ("https://registry-1.docker.io/library/a", "https://index.docker.io/v1/"),
        ("https://s.example.com:5000/a", ""),
        ("https://a.r.example.com/a", ""),
        ("https://r.example.com.test/a", ""),
    ],
)
def test_the_closest_entry_of_a_pull_secret_is_taken(url, key):
    keys = "*.example.com", "https://R.example.com", "r.example.com/team", "r.example.com:5000"
    auths = {each: {"username": each} for each in (*keys, "https://index.docker.io/v1/")}
    assert login_for(json.dumps({"auths": auths}), URL(url))[1] == key


@pytest.mark.parametrize(
    "entry",
    [
        {"auth": "bWU6cHc"},
        {"auth": None, "username": "me", "password": "pw"},
        {"Username": "me", "Password": "pw"},
    ],
)
def test_a_login_is_read_as_go_reads_it(entry):
    config = json.dumps({"auths": {"other.io": None, "a.io": entry}})
    assert login_for(config, URL("https://a.io/app")) == ("", "me", "pw")


@pytest.mark.parametrize(
    ("origin", "url", "sent"),
    [
        ("http://a.io", "https://a.io", True),
        ("https://a.io", "http://a.io", False),
        ("https://a.io", "https://a.io:8443", False),
        ("http://a.io", "https://b.io", False),
    ],
)
def test_a_login_follows_only_to_tls_on_its_own_host(origin, url, sent):
    assert bool(Login(origin_of(URL(origin)), "Basic x").at(URL(url)).headers) is sent
