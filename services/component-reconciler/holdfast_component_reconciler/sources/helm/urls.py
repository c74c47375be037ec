"""The URLs of a repository that has an index.yaml, and of its charts."""

import contextlib
import re

from yarl import URL

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.answers import shown_url
from holdfast_component_reconciler.sources.login import origin_of

#: It has nothing that a server could read as a step upwards.
_PLAIN_PATH = re.compile(r"\w(?:[\w+~-]|%2B|[./]\w)*+", re.ASCII)


def repository_url(text: str) -> URL:
    """Check a repository's URL, and return it with a path that ends in a slash."""
    with contextlib.suppress(ValueError):
        url = _parse(text)
        if (
            url.scheme in ("http", "https")
            and url.host
            and url.port
            and "@" not in url.raw_authority
        ):
            return url.with_path(url.raw_path.rstrip("/") + "/", encoded=True, keep_query=True)
    if "@" in text:  # it is not quoted, since a slash in a password would get past `shown_url`
        raise ComponentError("the repository's URL cannot have a user; put it in the secretRef")
    raise ComponentError(
        f"the repository {shown_url(text[:500])!r} is not an http://, https:// or oci:// URL"
    )


def chart_url(repository: URL, listed: str) -> str:
    """Resolve a URL from the index against the repository's.

    A relative URL gets the repository's query, which may be a signature for all its files.
    """
    if listed.startswith("oci://"):
        return listed
    try:
        given = _parse(listed)
        url = repository.join(given).with_fragment(None)
        if repository.raw_query_string and not given.absolute:
            return f"{url.with_query(None)}?{repository.raw_query_string}"
        return str(url)
    except ValueError:
        raise ComponentError(f"the index has the invalid URL {shown_url(listed)[:500]!r}") from None


def path_below(repository: URL, text: str) -> str | None:
    """Return the URL's path from the repository's folder, or None if it is not inside."""
    with contextlib.suppress(ValueError):
        url = _parse(text)
        if origin_of(url) == origin_of(repository) and url.raw_path.startswith(repository.raw_path):
            path = url.raw_path.removeprefix(repository.raw_path)
            return path if _PLAIN_PATH.fullmatch(path) else None
    return None


def _parse(text: str) -> URL:
    return URL(text, encoded="%" in text)  # a signed URL must stay as it is
