"""Polling a repository's index.yaml, once for all charts in it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import answers
from holdfast_component_reconciler.sources.credentials import Credentials
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.helm.catalog import Catalog, read_catalog


@dataclass(frozen=True)
class Index:
    """What is kept of a repository's index.yaml between polls."""

    # The hash of the bytes that the server sent.
    checksum: bytes
    #: The headers that ask whether it has changed.
    conditions: Mapping[str, str]
    catalog: Catalog = field(default_factory=dict, repr=False)
    #: Why it cannot be read. Keeping this spares downloading a broken index again and again.
    fault: str = ""


async def download_index(
    address: str, credentials: Credentials, downloader: Downloader, last: Index | None
) -> Index:
    try:
        return await _download(address, credentials, downloader, last)
    except OSError as error:  # as a ComponentError it is shared, and what runs is still repaired
        raise ComponentError(f"cannot store the index; see workDir: {error.strerror}") from None


async def _download(
    address: str, credentials: Credentials, downloader: Downloader, last: Index | None
) -> Index:
    web, limits, hasher = downloader.web, downloader.limits, hashlib.sha256()
    headers = {"Accept-Encoding": "gzip", **(last.conditions if last else {})}
    async with downloader.workspace.scratch() as scratch:
        async with web.request(
            "GET", address, limits.download_timeout, login=credentials.login, headers=headers
        ) as answer:
            if answer.status == 304 and last:
                return last
            if answer.status != 200:
                raise web.refusal(address, answer, credentials.at(answer.url).if_refused)
            await answers.save(answer, address, file := scratch / "index", hasher.update, limits)
        index = Index(hasher.digest(), _conditions(answer.headers))
        if last and last.checksum == index.checksum:
            return replace(last, conditions=index.conditions)
        activity = f"reading {answers.shown_url(address)}"
        read = await downloader.workers.run(activity, read_catalog, file, limits.max_unpacked_size)
    return replace(index, fault=read) if isinstance(read, str) else replace(index, catalog=read)


def _conditions(headers: Mapping[str, str]) -> dict[str, str]:
    conditions = {"If-None-Match": headers.get("ETag", "")}
    modified, now = (answers.date_in(headers.get(name, "")) for name in ("Last-Modified", "Date"))
    # A date in the current second is not used, since it would hide another change in that second.
    if modified and (not now or modified < now):
        conditions["If-Modified-Since"] = headers["Last-Modified"]
    return {name: value for name, value in conditions.items() if value and value.isprintable()}
