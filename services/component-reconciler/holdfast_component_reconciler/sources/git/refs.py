"""A repository's branches and tags, and the one that a Component wants."""

import math
import re
from dataclasses import dataclass, field

from holdfast_component_reconciler import semver
from holdfast_component_reconciler.api.remotes import GitSpec
from holdfast_component_reconciler.errors import ComponentError

HASH = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_REF = re.compile(rf"^({HASH})\t(HEAD|refs/heads/\S+|refs/tags/[^\s^]+)(?:\^\{{\}})?$", re.M)
_DEFAULT_BRANCH = re.compile(r"^ref: refs/heads/(\S+)\tHEAD$", re.M)


@dataclass(frozen=True)
class Refs:
    """The commit of each branch and tag in a repository."""

    commits: dict[str, str]
    default_branch: str
    #: When the server last said which branch is the default, on the event loop's clock.
    default_as_of: float = -math.inf
    _highest: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, listing: bytes) -> "Refs":
        """Parse ls-remote's output. An annotated tag's commit follows the tag, and replaces it."""
        text = listing.decode(errors="replace")
        default = _DEFAULT_BRANCH.search(text)
        return cls(
            {name: commit for commit, name in _REF.findall(text)}, default[1] if default else ""
        )

    def with_default_of(self, earlier: "Refs") -> "Refs | None":
        """Follow the default branch that an earlier listing named. None if that has gone."""
        if not (commit := self.commits.get(f"refs/heads/{earlier.default_branch}")):
            return None
        return Refs(self.commits | {"HEAD": commit}, earlier.default_branch, earlier.default_as_of)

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
            latest_first = sorted(tags, key=_build_of, reverse=True)
            self._highest[constraint] = semver.highest(constraint, latest_first, three_parts=True)
        return self._highest[constraint]


def _build_of(tag: str) -> list[tuple[int, str]]:
    """Order a tag by what follows its `+`, with numbers as numbers."""
    parts = re.findall(r"[0-9]+|[^0-9]+", tag.partition("+")[2])
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if part.isdigit() else (-1, part)
        for part in parts
    ]


def as_commit(text: str) -> str:
    if not re.fullmatch(HASH, commit := text.lower()):
        raise ComponentError("spec.sourceRef.git.commit must be a whole hash, of 40 digits")
    return commit
