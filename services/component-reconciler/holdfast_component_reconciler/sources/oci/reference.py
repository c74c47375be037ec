"""The names of things in a registry. Whatever passes here is safe in a URL's path."""

import contextlib
import re
from dataclasses import dataclass

from yarl import URL

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.answers import shown_url
from holdfast_component_reconciler.sources.docker_config import DOCKER_HUB

_LONGEST = 512
_HOST = re.compile(r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?")
_STEP = re.compile(r"[a-z0-9]++(?:(?:\.|__?|-++)[a-z0-9]++)*+")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")


@dataclass(frozen=True)
class Repository:
    """The checked address of a repository in a registry."""

    #: The scheme, host and port of the registry's API.
    server: URL
    name: str
    # The URL as the user has written it.
    url: str

    @classmethod
    def at(cls, url: str, *, insecure: bool = False) -> "Repository":
        host, _, name = url.removeprefix("oci://").rstrip("/").partition("/")
        if "@" in url and not _HOST.fullmatch(host):
            raise ComponentError("an oci:// URL cannot have a user; put it in the secretRef")
        shown = repr(shown_url(url[:_LONGEST]))
        if host.lower() in DOCKER_HUB and name:
            api, path = DOCKER_HUB[-1], name if "/" in name else f"library/{name}"
        else:
            api, path = host, name
        server = None
        if url.startswith("oci://") and len(url) <= _LONGEST and _HOST.fullmatch(host):
            with contextlib.suppress(ValueError):
                server = URL(f"{'http' if insecure else 'https'}://{api}")
        if server is None or not name:
            raise ComponentError(f"{shown} is not of the form oci://HOST/NAME")
        if ":" in name or "@" in name:
            raise ComponentError(f"{shown} has a tag or digest, which belongs in its own field")
        if not all(map(_STEP.fullmatch, name.split("/"))):
            raise ComponentError(
                f"{shown} is no name in a registry: that has lower-case letters and digits, "
                "with . _ - or / between them"
            )
        return cls(server, path, f"oci://{host}/{name}")

    def address(self, kind: str, reference: str) -> str:
        return f"{self.server}/v2/{self.name}/{kind}/{reference}"


def as_tag(text: str) -> str:
    """Check a tag. It cannot have a plus, so that becomes an underscore, as in helm."""
    if not _TAG.fullmatch(tag := text.replace("+", "_")):
        raise ComponentError(f"{text[:200]!r} is not a tag: up to 128 letters, digits and . _ -")
    return tag


def as_digest(text: str) -> str:
    if not DIGEST.fullmatch(text):
        raise ComponentError(f"{text[:200]!r} is not a digest: sha256: and 64 hex digits")
    return text


def split_url(url: str) -> tuple[Repository, str]:
    """Split oci://HOST/NAME:TAG@DIGEST into the repository and its digest or tag, if it has one."""
    folder, _, last = url.rpartition("/")
    last, _, digest = last.partition("@")
    name, _, tag = last.partition(":")
    return Repository.at(f"{folder}/{name}"), as_digest(digest) if digest else tag and as_tag(tag)
