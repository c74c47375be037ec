"""Checking a push webhook's proof, and reading which repositories it is about."""

import hmac
import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qs

import msgspec

from holdfast_common.pushes import repository_of

_MOST_REPOSITORIES = 100
#: Where GitHub, Gitea, GitLab and the two Bitbuckets give the repository's addresses.
_ADDRESSES = (
    *(f"repository.{name}" for name in ("clone_url", "html_url", "ssh_url")),
    *(f"project.{name}" for name in ("git_http_url", "git_ssh_url", "web_url")),
    *("repository.links.html.href", "repository.links.clone.href"),
)


def is_proved(token: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Tell whether a header has the token, or the body's signature by it."""
    signature = hmac.digest(token.encode(), body, "sha256").hex()
    expected = (
        ("X-Hub-Signature-256", f"sha256={signature}"),
        ("X-Hub-Signature", f"sha256={signature}"),
        ("X-Gitea-Signature", signature),
        ("X-Gitlab-Token", token),
        ("Authorization", token),
        ("Authorization", f"Bearer {token}"),
    )
    return bool(token) and any(
        hmac.compare_digest(headers.get(name, "").encode(errors="replace"), value.encode())
        for name, value in expected
    )


def repositories_in(body: bytes) -> set[str]:
    """List the repositories that have had a push, as `host/path`. Raises ValueError."""
    try:
        if body.startswith(b"payload="):  # GitHub's default is a form
            body = parse_qs(body.decode(), max_num_fields=10)["payload"][0].encode()
        payload = msgspec.json.decode(body)
    except (KeyError, RecursionError, msgspec.DecodeError):
        raise ValueError from None
    urls = [url for path in _ADDRESSES for url in _at(payload, path)]
    if _at(payload, "type") in (["PUSH_ARTIFACT"], ["harbor.artifact.pushed"]):
        artifacts = (
            *_at(payload, "event_data.resources.resource_url"),
            *_at(payload, "data.resources.resource_url"),
        )
        urls += ("oci://" + re.sub(r"[:@][^/]*$", "", str(name)[:2000]) for name in artifacts)
    # A pull is an event too, and polling for those would never end.
    for event in _at(payload, "events"):
        is_blob = _at(event, "target.mediaType") == ["application/octet-stream"]
        if _at(event, "action") == ["push"] and not is_blob:
            host = next(iter(_at(event, "request.host")), "registry")
            urls += (f"oci://{host}/{name}" for name in _at(event, "target.repository"))
    found = dict.fromkeys(repository_of(url) for url in urls if isinstance(url, str))
    return set(list(filter(None, found))[:_MOST_REPOSITORIES])


def _at(value: object, path: str) -> list[object]:
    """Follow a path through mappings and lists, whatever shape the sender has given them."""

    def below(found: list[object], name: str) -> Iterator[object]:
        for item in found:
            if isinstance(item, dict) and name in item:
                yield from item[name] if isinstance(item[name], list) else [item[name]]

    found = [value]
    for name in path.split("."):
        found = list(below(found, name))
    return found
