"""A local folder that stands in for a source, and for no other."""

import contextlib
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.inputs import Inputs, References
from holdfast_component_reconciler.api.inventory import COMPONENT_SET
from holdfast_component_reconciler.api.remotes import GitSpec, HelmSpec, PolledReference
from holdfast_component_reconciler.api.sets import read_set
from holdfast_component_reconciler.api.spec import Component, SourceReference, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.sources.git.address import Address

_LOCAL = "local"


def repository_of(url: str) -> tuple[str, str] | None:
    """Return what is the same in the HTTP and SSH addresses of a repository, if it is one."""
    try:
        address = Address.parse(url)
    except ComponentError:
        return None
    return address.host, address.path.strip("/").removesuffix(".git").lower()


@dataclass(frozen=True)
class Checkout:
    """A folder, and the sources that it stands for."""

    folder: Path
    #: The names that the repository's default branch may have.
    default_branches: Collection[str] = ()
    sources: frozenset[Hashable] = frozenset()

    def of_default_branch(self, remotes: Iterable[str]) -> "Checkout":
        """Let it stand for the default branch of the repositories with these URLs."""
        references = (PolledReference.of(GitSpec(url), "") for url in remotes)
        return replace(self, sources=frozenset(map(self._identity, references)))

    def of_components(
        self, roots: Sequence[Json], remotes: Iterable[str] = (), *, strictly: bool = False
    ) -> "Checkout":
        """Let it stand for what these Components take from the repositories with these URLs.

        If they take nothing from there, it stands for the first one's source, a chart last, or with
        `strictly` for none.
        """
        main, others = list[SourceReference](), list[SourceReference]()
        for obj in roots:
            with contextlib.suppress(ComponentError):  # its own render reports that
                main.append((component := read_component(_as_component(obj))).source)
                others += component.values_sources
        known = set(map(repository_of, remotes)) - {None}
        chosen = [
            ref
            for ref in (*main, *others)
            if (git := _git_of(ref)) and repository_of(git.url) in known
        ]
        main.sort(
            key=lambda ref: isinstance(ref, PolledReference) and isinstance(ref.spec, HelmSpec)
        )
        return replace(self, sources=frozenset(map(self._identity, chosen or main[: not strictly])))

    def stands_for(self, reference: SourceReference) -> bool:
        return self._identity(reference) in self.sources

    def other_revision(self, reference: SourceReference) -> str:
        """Name the branch, if the reference is to another branch of a repository that it is of."""
        git, own = _git_of(reference), {s[0] for s in self.sources if type(s) is tuple}
        if not git or self.stands_for(reference) or repository_of(git.url) not in own:
            return ""
        is_pinned = git.tag or git.semver or git.commit
        return (
            "" if is_pinned else f"the branch {git.branch}" if git.branch else "the default branch"
        )

    def _identity(self, reference: SourceReference) -> Hashable:
        if not (git := _git_of(reference)):
            return reference
        branch = "" if git.branch in self.default_branches else git.branch
        return repository_of(git.url) or git.url, branch, git.tag, git.semver, git.commit


def _as_component(obj: Json) -> Json:
    """Let a set's template stand for its members."""
    if obj.get("kind") != COMPONENT_SET[1]:
        return obj
    return {"metadata": obj["metadata"], "spec": read_set(obj).spec.template.spec}


def _git_of(reference: SourceReference) -> GitSpec | None:
    spec = reference.spec if isinstance(reference, PolledReference) else None
    return spec if isinstance(spec, GitSpec) else None


@dataclass(frozen=True)
class CheckoutResolver(Resolver):
    """Takes a checkout for the sources that it stands for, and asks the others."""

    checkout: Checkout
    #: The checkout passes for the artifact that the status names.
    as_deployed: bool

    async def with_artifact(
        self, component: Component, status: Status, references: References
    ) -> Inputs:
        if not self.checkout.stands_for(component.source):
            return await super().with_artifact(component, status, references)
        local = Artifact(self.checkout.folder.as_uri(), _LOCAL, _LOCAL)
        deployed = status.artifact if self.as_deployed else None
        resolved = ResolvedArtifact(deployed or local)
        return Inputs(references, await self.with_values_revisions(component, resolved))

    def fetched(
        self, component: Component, inputs: Inputs, *, whole: bool = True
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        if self.checkout.stands_for(component.source):
            return contextlib.nullcontext(self.checkout.folder)
        return super().fetched(component, inputs, whole=whole)

    async def values_revision(self, reference: PolledReference) -> str:
        is_local = self.checkout.stands_for(reference)
        return _LOCAL if is_local else await super().values_revision(reference)

    def values_fetched(
        self, reference: PolledReference, revision: str
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        if self.checkout.stands_for(reference):
            return contextlib.nullcontext(self.checkout.folder)
        return super().values_fetched(reference, revision)
