"""Running the real git against one repository, which nobody vouches for."""

import asyncio
import errno
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from yarl import URL

from holdfast_common.config.units import in_words
from holdfast_common.outbound import redirect_of
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.sources.access import SecretData
from holdfast_component_reconciler.sources.answers import shown_url
from holdfast_component_reconciler.sources.credentials import tls_of
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.git.address import Address
from holdfast_component_reconciler.sources.git.connection import (
    authorization_of,
    http_settings,
    ssh_variables,
)
from holdfast_component_reconciler.sources.login import Login, origin_of
from holdfast_component_reconciler.workers.groups import end_group, kill_group

_LONGEST_LISTING = 32 << 20
_LONGEST_COMPLAINT = 64 << 10
_MOST_MEMORY = 512 << 20
_BLOCK = 512
_RATE_LIMITED_FOR = 60.0
#: The limits have to hold before git starts its helpers. The arguments never pass the shell.
_CONFINED = 'ulimit -c 0; ulimit -f "$1"; ulimit -d "$2"; shift 2; exec "$@"'
_SETTINGS = {
    "http.followRedirects": "false",
    "fetch.unpackLimit": "1",  # one file, so that the limit on its size holds for all
    "pack.threads": "1",
    "core.deltaBaseCacheLimit": "32m",
    "core.bigFileThreshold": "8m",
    "maintenance.auto": "false",
}
_CAUSES = {
    r"could not read Username|Authentication failed|returned error: 401|Permission denied \(": (
        "it needs credentials, or refuses those that were given"
    ),
    "Host key verification failed": "its host key is not in the Secret's known_hosts",
    "No user exists for uid": "ssh needs a passwd entry for the service's uid, or libnss_wrapper",
    "returned error: 429": "it limits the rate of requests (HTTP 429)",
    r"returned error: 30\d": "it redirects too often (artifacts.maxRedirects)",
    r"repository '.*' not found": "there is no such repository, or the credentials may not see it",
}


class GitFailed(ComponentError):
    """git has ended with an error, whose text is in `complaint`."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint


@dataclass(frozen=True)
class Git:
    """Runs git against one repository, within limits of time, memory and size."""

    address: Address
    secret: SecretData
    downloader: Downloader
    #: An empty folder for its files. It becomes the bare repository.
    home: Path

    @property
    def program(self) -> Path:
        return self.downloader.workers.programs.path_of(self.downloader.limits.git, "artifacts.git")

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables for commands that reach no server."""
        return {
            "HOME": str(self.home),
            "GIT_DIR": str(self.home / "repository"),
            "PATH": os.defpath,
            "LC_ALL": "C",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_ALLOW_PROTOCOL": self.address.scheme,
        }

    async def init(self, commit: str) -> None:
        kind = "sha256" if len(commit) == 64 else "sha1"
        await self._run(["init", "--bare", "--template=", f"--object-format={kind}"], {})

    async def ask(self, command: list[str], refs: list[str]) -> bytes:
        """Run a command that takes the repository's URL and then refs, and return its output."""
        git = self
        for _ in range(self.downloader.limits.max_redirects):
            try:
                return await git._ask(command, refs)
            except GitFailed as error:
                if not re.search(r"returned error: 30\d", error.complaint):
                    raise
            git = replace(git, address=await git._moved_to())
        return await git._ask(command, refs)

    async def _moved_to(self) -> Address:
        """Ask where the repository has moved, since git would follow to any address or to none."""
        address, limits, suffix = self.address, self.downloader.limits, "/info/refs"
        url = f"{address}{suffix}?service=git-upload-pack"
        header = authorization_of(self.secret, address.user)
        login = Login(origin_of(URL(url)), header, tls_of(self.secret))
        async with self.downloader.web.request(
            "GET", url, limits.download_timeout, lambda _: True, login=login
        ) as answer:
            location = shown_url(str(redirect_of(answer) or ""))
        if not location.endswith(suffix):
            raise ComponentError(f"{address}: it redirects to {location}, which is no repository")
        moved = Address.parse(location.removesuffix(suffix))
        if moved.server != address.server:
            raise ComponentError(f"{address}: it has moved to {moved}; give that as the URL")
        return replace(moved, user=address.user)

    async def _ask(self, command: list[str], refs: list[str]) -> bytes:
        limits, address = self.downloader.limits, self.address
        try:
            async with asyncio.timeout(limits.download_timeout):
                url, variables = await self._connection()
                self.downloader.workers.programs.count("git")
                return await self._run([*command, "--", url, *refs], variables)
        except TimeoutError:
            limit = f"{limits.download_timeout:g}s (artifacts.downloadTimeout)"
            raise ComponentError(
                f"{address}: git {command[0]} did not end within {limit}"
            ) from None

    async def _connection(self) -> tuple[str, dict[str, str]]:
        address, limits = self.address, self.downloader.limits
        given, guarded = (address, self.secret, self.home), not limits.allow_link_local
        url, settings, variables = str(address), dict(_SETTINGS), {}
        try:
            if address.scheme == "ssh":
                ssh = self.downloader.workers.programs.path_of(limits.ssh, "artifacts.ssh")
                variables = await ssh_variables(*given, ssh, guarded=guarded)
                # The host, port and user are in ssh's own configuration.
                url = f"ssh://server{address.path}" if "://" in url else f"server:{address.path}"
            else:
                settings |= await http_settings(*given, guarded=guarded)
        except (OSError, UnicodeError, ComponentError) as error:
            if getattr(error, "errno", None) and not isinstance(error, socket.gaierror):
                raise  # it is about the work folder
            raise ComponentError(
                f"{address}: {getattr(error, 'strerror', None) or error}"
            ) from None
        for at, (key, value) in enumerate(settings.items()):  # not on the command line
            variables |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
        return url, variables | {"GIT_CONFIG_COUNT": str(len(settings))}

    async def _run(self, arguments: list[str], variables: Mapping[str, str]) -> bytes:
        limits = str(self.downloader.limits.max_packed_size // _BLOCK), str(_MOST_MEMORY >> 10)
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _CONFINED, "git", *limits, str(self.program), *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=self.home,
            env={**self.variables, **variables},
            start_new_session=True,
        )
        try:
            output, errors = await asyncio.gather(
                _read(process, process.stdout, _LONGEST_LISTING),
                _read(process, process.stderr, _LONGEST_COMPLAINT),
            )
            status = await process.wait()
        finally:
            await asyncio.shield(end_group(process))
        if len(output) > _LONGEST_LISTING:
            limit = in_words(_LONGEST_LISTING)
            raise ComponentError(f"{self.address}: its list of refs is past the limit of {limit}")
        if status:
            raise self._failure(errors.decode(errors="replace"))
        return output

    def _failure(self, complaint: str) -> Exception:
        if "No space left on device" in complaint and "remote:" not in complaint:
            return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        lines = [line.strip() for line in complaint.splitlines() if line.strip()]
        told = "; ".join(
            re.sub(r"^(fatal|error): (unable to access '.*?': )?", "", line) for line in lines
        )
        hidden = Redactor(map(self.secret.text, ("password", "bearerToken", "identity", "tls.key")))
        told = hidden(told.partition("; Could not read from remote")[0])[:500]
        cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, complaint)), told)
        packs, largest = (
            self.home.glob("repository/objects/pack/*"),
            self.downloader.limits.max_packed_size,
        )
        if any(path.stat().st_size >= largest - _BLOCK for path in packs):
            limit = in_words(largest)
            cause = f"its commit is larger than {limit} (artifacts.maxPackedSize)"
        failure = GitFailed(f"{self.address}: {cause or 'git fails without a word'}", complaint)
        failure.retry_after = _RATE_LIMITED_FOR if "returned error: 429" in complaint else 0.0
        return failure


async def _read(
    process: asyncio.subprocess.Process, stream: asyncio.StreamReader | None, limit: int
) -> bytes:
    collected = bytearray()
    while stream and (chunk := await stream.read(1 << 16)):
        if len(collected) > limit:
            kill_group(process)
        else:
            collected += chunk
    return bytes(collected)
