"""Messages, statuses and pushes, against the formats that the services document."""

import json
import re
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from holdfast_common.pushes import repository_in, repository_of
from holdfast_notifier.chats import CHATS
from holdfast_notifier.commits import CommitStatus
from holdfast_notifier.forges import FORGES, Posting, path_on
from holdfast_notifier.ledger import Ledger, Notice
from holdfast_notifier.messages import message_of
from holdfast_notifier.payloads import is_proved, repositories_in
from holdfast_notifier.sending import Credentials
from holdfast_notifier.subjects import Revision
from tests.support.notifying import TOKEN, signature_of

PIECES = (
    "<!channel>",
    "@everyone",
    "<@123456789>",
    "[a](https://a.example)",
    "www.a.example",
    "```",
    "\n",
    "&",
    "é" * 300,
)
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def sent(kind, text, count=1):
    revision = Revision("main@sha1:" + "a" * 40, text[:200], text[:200] or "Ada")
    notices = [
        Notice(
            "Failed",
            "Component",
            "ns",
            f"app{at}",
            "here",
            "",
            revision,
            revision,
            text[:1000],
            "holdfast why",
        )
        for at in range(count)
    ]
    request = CHATS[kind].request(
        message_of(notices, {}, "here"), Credentials(URL("https://a.example/x")), 0
    )
    assert len(request.body) < 28_000 or kind == "Webhook"
    return json.loads(request.body)


def is_inert(text):
    return not re.search(r"://|www\.|@everyone|@\d", text)


@given(HOSTILE, st.sampled_from([1, 50]))
def test_cluster_text_pings_nobody_and_makes_no_link(text, count):
    slack = sent("Slack", text, count)
    for block in slack["blocks"]:
        shown = block["text"]["text"]
        assert block["text"]["type"] == "plain_text" and len(shown) <= 3000
        assert is_inert(shown) and "<" not in shown
    assert slack["mrkdwn"] is False and "Next: holdfast" in shown

    discord = sent("Discord", text, count)
    (embed,) = discord["embeds"]
    assert discord["allowed_mentions"] == {"parse": []} and len(embed["description"]) <= 4096
    assert is_inert(embed["description"]) and "`" not in embed["description"][3:-3]

    (attachment,) = sent("Teams", text, count)["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert all(run["type"] == "TextRun" and is_inert(run["text"]) for run in runs)


@pytest.mark.parametrize(
    ("kind", "address", "repository", "url"),
    [
        (
            "GitHub",
            "https://github.com/Org/Shop.git",
            "github.com/org/shop",
            "https://api.github.com/repos/Org/Shop/statuses/c",
        ),
        (
            "GitHub",
            "https://git.example.com",
            "git.example.com/org/shop",
            "https://git.example.com/api/v3/repos/org/shop/statuses/c",
        ),
        (
            "GitLab",
            "https://gitlab.com/a/b/shop/",
            "gitlab.com/a/b/shop",
            "https://gitlab.com/api/v4/projects/a%2Fb%2Fshop/statuses/c",
        ),
        (
            "Gitea",
            "https://example.com/git/org/shop",
            "gitea.svc/org/shop",
            "https://example.com/git/api/v1/repos/org/shop/statuses/c",
        ),
    ],
)
def test_where_a_status_goes(kind, address, repository, url):
    posting = Posting(
        path_on(URL(address), repository), "c", "holdfast/here", CommitStatus("success", "")
    )
    assert str(FORGES[kind].request(posting, Credentials(URL(address), "t")).address) == url
    assert path_on(URL(address), "other.example.com/org/other") == ""


def test_all_addresses_of_a_repository_are_one():
    urls = (
        "https://me@Git.example.com:8443/Org/shop.git/",
        "git@git.example.com:org/shop.git",
        "ssh://git@git.example.com:7999/org/shop",
    )
    assert set(map(repository_of, urls)) == {"git.example.com/org/shop"}
    assert (
        repository_in("helm", "oci://r.example.com/charts/", "shop") == "r.example.com/charts/shop"
    )
    assert repository_in("helm", "https://r.example.com/charts", "shop") == repository_of("x") == ""


URL_OF_SHOP = "https://h.example/org/shop"
ARTIFACT = {
    "resources": [
        {"resource_url": "h.example:5000/org/shop:v1"},
        {"resource_url": "h.example/org/shop@sha256:ab"},
    ]
}


def registry_event(action, media_type="application/vnd.oci.image.manifest.v1+json"):
    target = {"repository": "org/shop", "mediaType": media_type}
    return {"events": [{"action": action, "target": target, "request": {"host": "h.example:5000"}}]}


@pytest.mark.parametrize(
    "payload",
    [
        {"repository": {"html_url": URL_OF_SHOP, "ssh_url": "git@h.example:org/shop.git"}},
        {"project": {"git_http_url": f"{URL_OF_SHOP}.git"}},
        {"repository": {"links": {"html": {"href": URL_OF_SHOP}}}},
        {"repository": {"links": {"clone": [{"href": "ssh://git@h.example:7999/org/shop.git"}]}}},
        {"type": "PUSH_ARTIFACT", "event_data": ARTIFACT},
        {"type": "harbor.artifact.pushed", "data": ARTIFACT},
        registry_event("push"),
    ],
)
def test_each_sender_names_its_repository(payload):
    text = json.dumps(payload)
    for body in (text, urlencode({"payload": text})):
        assert repositories_in(body.encode()) == {"h.example/org/shop"}


def test_a_pull_or_a_blob_is_no_push():
    others = (
        registry_event("pull"),
        registry_event("push", "application/octet-stream"),
        {"type": "PULL_ARTIFACT", "event_data": ARTIFACT},
    )
    assert [repositories_in(json.dumps(each).encode()) for each in others] == [set()] * 3


KEYS = st.sampled_from(
    ["repository", "links", "clone", "href", "events", "action", "target", "type", "data"]
)
LEAVES = st.none() | st.integers() | st.text() | st.sampled_from(["push", "PUSH_ARTIFACT"])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_a_body_of_any_shape_is_read(payload):
    assert all("/" in name for name in repositories_in(json.dumps(payload).encode()))


def test_each_proof():
    signature = signature_of(b"{}")
    proofs = {
        "X-Hub-Signature-256": f"sha256={signature}",
        "X-Hub-Signature": f"sha256={signature}",
        "X-Gitea-Signature": signature,
        "X-Gitlab-Token": TOKEN,
        "Authorization": f"Bearer {TOKEN}",
    }
    for name, value in proofs.items():
        assert is_proved(TOKEN, {name: value}, b"{}") and not is_proved(
            "other", {name: value}, b"{}"
        )
    assert not is_proved(TOKEN, {"X-Gitea-Signature": signature}, b"{ }")
    assert not is_proved("", {"X-Gitlab-Token": ""}, b"") and not is_proved(
        TOKEN, {"Authorization": "\udcff"}, b""
    )


def test_a_ledger_is_bounded_and_a_damaged_one_counts_as_lost():
    ledger = Ledger(1, "2026-01-01T00:00:00Z")
    for at in range(10_000):
        ledger.add(
            Notice(
                "Failed", "Component", "ns", f"a{at}", "here", "", Revision(), Revision(), "x", ""
            )
        )
    assert Ledger.decode(ledger.encode()) == ledger and ledger.overflow == {"Failed": 9900}
    assert message_of(ledger.waiting, ledger.overflow, "here").lines[-2] == "and 9990 more"
    assert [Ledger.decode(text) for text in ("", "é", "AAAA", ledger.encode()[:-40])] == [None] * 4
