"""Polling a repository for the wanted commit, and fetching that with its submodules."""

import asyncio
import functools
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from holdfast_common.concurrency import in_thread
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.remotes import GitSpec
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.semver import parse_range
from holdfast_component_reconciler.sources.access import Access, SecretData
from holdfast_component_reconciler.sources.download import new_budget
from holdfast_component_reconciler.sources.git import tree
from holdfast_component_reconciler.sources.git.address import Address
from holdfast_component_reconciler.sources.git.client import Git, GitFailed
from holdfast_component_reconciler.sources.git.refs import HASH, Refs, as_commit

_MOST_SUBMODULES = 50
#: For how long a repository's default branch is taken to stay the same one.
_DEFAULT_LIFE = 600.0
_FETCH = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
_ONLY_TIPS = "does not allow request for unadvertised object"


@dataclass(frozen=True)
class GitSource:
    """A source whose files are a commit of a git repository."""

    spec: GitSpec
    access: Access

    @staticmethod
    def check(spec: GitSpec) -> None:
        Address.parse(spec.url)
        if spec.commit:
            as_commit(spec.commit)
        if spec.semver:
            parse_range(spec.semver)

    async def resolve(self) -> ResolvedArtifact:
        address, name = Address.parse(self.spec.url), ""
        if self.spec.commit:
            commit = as_commit(self.spec.commit)
        else:
            refs = await self._refs(address, await self.access.secret(self.spec.secret_ref))
            try:
                name, commit = refs.chosen(self.spec)
            except ComponentError as error:
                raise ComponentError(f"{address}: {error}") from None
        digest = f"{'sha1' if len(commit) == 40 else 'sha256'}:{commit}"
        return ResolvedArtifact(
            Artifact(str(address), digest, f"{name}@{digest}" if name else digest)
        )

    async def cache_key(self, artifact: Artifact) -> Hashable:
        secret = await self.access.secret(self.spec.secret_ref)
        return Address.parse(self.spec.url), secret, artifact.digest, self.spec.submodules

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        """Fetch the commit and its submodules into the folder.

        It uses the spec's URL, since the credentials are not for one that a status may name.
        """
        name, _, digest = resolved.artifact.revision.rpartition("@")
        if not re.fullmatch(HASH, commit := digest.partition(":")[2]):
            raise ComponentError(f"{resolved.artifact.revision!r} is no revision of git")
        first, downloader = Address.parse(self.spec.url), self.access.downloader
        progress = tree.Progress(new_budget(downloader.limits))
        tag = name if self.spec.tag or self.spec.semver else ""
        wanted = [(first, commit, "")]
        for address, commit, path in wanted:
            async with downloader.workspace.scratch() as home:
                git = Git(address, await self._secret_for(address, first), downloader, home)
                await _fetch(git, commit, "" if path else tag)
                repository = tree.Repository(git.program, git.variables, commit)
                progress, submodules = await downloader.workers.run(
                    "writing the commit's files",
                    tree.export,
                    repository,
                    folder,
                    path,
                    progress,
                    self.spec.submodules,
                )
            wanted += [
                (_address_of(submodule, address), submodule.commit, submodule.path)
                for submodule in submodules
            ]
            if len(wanted) > 1 + _MOST_SUBMODULES:
                raise ComponentError(
                    f"{first} has more than the limit of {_MOST_SUBMODULES} submodules"
                )
        if not progress.links and not progress.gaps:
            return progress.budget.on_disk
        return await downloader.workers.run("copying links", tree.finish, folder, progress)

    async def _refs(self, address: Address, secret: SecretData) -> Refs:
        downloader = self.access.downloader

        needs_default = not (self.spec.branch or self.spec.tag or self.spec.semver)

        async def listed(flags: list[str], patterns: list[str]) -> Refs:
            async with downloader.workspace.scratch() as home:
                git = Git(address, secret, downloader, home)
                listing = await git.ask(["ls-remote", *flags], patterns)
            return await in_thread(Refs.parse, listing)

        async def ask(last: Refs | None) -> Refs:
            # Only these flags keep a server from sending the ref of every pull request.
            short = functools.partial(listed, ["--heads", "--tags"], [])
            if not needs_default:
                return await short()
            now = asyncio.get_running_loop().time()
            known = last and last.default_as_of >= max(now - _DEFAULT_LIFE, self.access.not_before)
            if last and known and (refs := (await short()).with_default_of(last)):
                return refs
            return replace(await listed(["--symref"], ["HEAD", "refs/heads/*"]), default_as_of=now)

        return await self.access.poll((address, secret, needs_default), ask)

    async def _secret_for(self, address: Address, first: Address) -> SecretData:
        """Return the Secret only for the same server: the repository picks submodules' URLs."""
        same = address.server == first.server
        return await self.access.secret(self.spec.secret_ref if same else None)


async def _fetch(git: Git, commit: str, tag: str) -> None:
    await git.init(commit)
    try:
        await git.ask([*_FETCH, "--depth=1"], [commit])
        return
    except GitFailed as error:
        if "not our ref" in error.complaint:
            raise ComponentError(f"{git.address}: it has no commit {commit}") from None
        if _ONLY_TIPS not in error.complaint:
            raise
    # A server with git's first protocol sends only what a ref points at directly.
    if tag:
        await git.ask([*_FETCH, "--depth=1"], [f"refs/tags/{tag}"])
    else:
        await git.ask(_FETCH, ["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"])


def _address_of(submodule: tree.Submodule, parent: Address) -> Address:
    try:
        return parent.of_submodule(submodule.url)
    except ComponentError as error:
        raise ComponentError(f"the submodule {submodule.path!r}: {error}") from None
