"""A repository's branches and tags, and the one that a Component wants."""

import re
from dataclasses import dataclass, field

from holdfast_component_reconciler.api.remotes import GitSpec
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import semver

HASH = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_REF = re.compile(rf"^({HASH})\t(HEAD|refs/heads/\S+|refs/tags/[^\s^]+)(?:\^\{{\}})?$", re.M)
_DEFAULT_BRANCH = re.compile(r"^ref: refs/heads/(\S+)\tHEAD$", re.M)


@dataclass(frozen=True)
class Refs:
    """The commit of each branch and tag in a repository."""

    commits: dict[str, str]
    default_branch: str
    _highest: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, listing: bytes) -> "Refs":
        """Parse ls-remote's output. An annotated tag's commit follows the tag, and replaces it."""
        text = listing.decode(errors="replace")
        default = _DEFAULT_BRANCH.search(text)
        return cls(
            {name: commit for commit, name in _REF.findall(text)}, default[1] if default else ""
        )

    def chosen(self, spec: GitSpec) -> tuple[str, str]:
        """Return the name of the branch or tag that the spec asks for, and its commit."""
        if spec.semver:
            if (tag := self._highest_tag(spec.semver)) is None:
                raise ComponentError(f"it has no tag in the range {spec.semver!r}")
            return tag, self.commits[f"refs/tags/{tag}"]
        if not (name := spec.tag or spec.branch):
            if "HEAD" not in self.commits:
                raise ComponentError("it has no default branch; is it empty?")
            return self.default_branch or "HEAD", self.commits["HEAD"]
        kind, folder = ("tag", "tags") if spec.tag else ("branch", "heads")
        if not (commit := self.commits.get(f"refs/{folder}/{name}")):
            raise ComponentError(f"it has no {kind} {name[:200]!r}")
        return name, commit

    def _highest_tag(self, constraint: str) -> str | None:
        if constraint not in self._highest:
            tags = (
                ref.removeprefix("refs/tags/")
                for ref in self.commits
                if ref.startswith("refs/tags/")
            )
            self._highest[constraint] = semver.highest(constraint, tags, three_parts=True)
        return self._highest[constraint]


def as_commit(text: str) -> str:
    if not re.fullmatch(HASH, commit := text.lower()):
        raise ComponentError("spec.sourceRef.git.commit must be a whole hash, of 40 digits")
    return commit
