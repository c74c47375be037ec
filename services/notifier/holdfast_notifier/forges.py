"""A commit status as the request that GitHub, GitLab or Gitea takes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from yarl import URL

from holdfast_notifier.commits import FAILURE, CommitStatus
from holdfast_notifier.sending import Credentials, Request


class Posting(NamedTuple):
    """A status for one commit."""

    #: The repository's path on its server, such as `team/shop`.
    path: str
    commit: str
    context: str
    status: CommitStatus

    @property
    def name(self) -> str:
        """Its key in the ledger."""
        return f"{self.path} {self.context} {self.commit}"

    @property
    def body(self) -> dict[str, str]:
        state, description, _ = self.status
        return {"state": state, "context": self.context, "description": description}


def path_on(address: URL, repository: str) -> str:
    """Return the path of a repository that the address stands for, or else "".

    An address with a path stands for that repository, by whichever host Components reach it. One
    without stands for all on its host.
    """
    host, _, path = repository.partition("/")
    if own := address.path.strip("/").removesuffix(".git"):
        return own if own.lower() == path or own.lower().endswith(f"/{path}") else ""
    return path if host == (address.host or "").lower() else ""


def _below(address: URL, path: str) -> URL:
    return URL(f"{address.origin()}/{path}", encoded=True)


def _github(posting: Posting, credentials: Credentials) -> Request:
    address, path = credentials.address, f"repos/{quote(posting.path)}/statuses/{posting.commit}"
    host = address.host or ""
    if host == "github.com" or host.endswith(".ghe.com"):
        address = _below(address.with_host(f"api.{host}"), path)
    else:
        address = _below(address, f"api/v3/{path}")
    headers = {
        "Authorization": f"Bearer {credentials.token}",
        "Accept": "application/vnd.github+json",
    }
    return Request.of(address, posting.body, headers)


def _gitlab(posting: Posting, credentials: Credentials) -> Request:
    path = f"api/v4/projects/{quote(posting.path, safe='')}/statuses/{posting.commit}"
    body = posting.body | ({"state": "failed"} if posting.status.state == FAILURE else {})
    return Request.of(_below(credentials.address, path), body, {"PRIVATE-TOKEN": credentials.token})


def _gitea(posting: Posting, credentials: Credentials) -> Request:
    # All before the owner is the folder that the server itself lives in.
    steps = quote(posting.path).split("/")
    path = "/".join([*steps[:-2], "api/v1/repos", *steps[-2:], "statuses", posting.commit])
    headers = {"Authorization": f"token {credentials.token}"}
    return Request.of(_below(credentials.address, path), posting.body, headers)


class Forge(NamedTuple):
    """A type of Notifier that takes commit statuses."""

    request: Callable[[Posting, Credentials], Request]
    #: The seconds between two statuses that its documented rate limit asks for.
    pause: float
    #: The status with which it refuses `pending` for a commit that has that already.
    repeats_pending: int = 0


FORGES: Mapping[str, Forge] = {
    "GitHub": Forge(_github, 1.0),
    "GitLab": Forge(_gitlab, 0.1, repeats_pending=400),
    "Gitea": Forge(_gitea, 0.0),
}
