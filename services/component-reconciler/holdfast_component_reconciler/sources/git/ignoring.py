"""The files of a repository that are no part of its artifact, by Flux's rules."""

import posixpath
import re
from collections.abc import Callable, Iterable

from holdfast_component_reconciler.workers.ignore_files import gitignore_matcher

IGNORE_FILE = ".sourceignore"
_ALWAYS = [".git/", ".gitignore", ".gitmodules", ".gitattributes"]
# These are ignored only if the repository has no rule of its own.
_BY_DEFAULT = [
    *(f"*.{suffix}" for suffix in ("jpg", "jpeg", "gif", "png", "wmv", "flv", "tar.gz", "zip")),
    *(".github/", ".circleci/", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml"),
    *("cloudbuild.yaml", "codeship-services.yml", "codeship-steps.yml"),
    *(".goreleaser.yml", ".sops.yaml", ".flux.yaml"),
]


def _rules_in(name: str, text: str) -> list[str]:
    """Return an ignore file's rules, rewritten to start at the artifact's root."""
    folder = re.sub(r"[][*?\\]", r"\\\g<0>", posixpath.dirname(name))
    rules = []
    for line in text.splitlines():
        pattern, negation = line.removeprefix("!"), "!" * line.startswith("!")
        if pattern.strip() and not line.startswith("#"):
            depth = "" if "/" in pattern.rstrip().removesuffix("/") else "**/"
            rules.append(f"{negation}{posixpath.join('/', folder, depth + pattern.lstrip('/'))}")
    return rules


def ignores_among(
    names: Iterable[str], read: Callable[[str], str], rules: list[str] | None = None
) -> Callable[[str], bool]:
    """Build a matcher from the ignore files among the names, adding to the earlier `rules`."""
    rules = [] if rules is None else rules
    own = (name for name in names if posixpath.basename(name) == IGNORE_FILE)
    for name in sorted(own, key=lambda path: path.count("/")):
        rules += _rules_in(name, read(name))
    return gitignore_matcher([*_ALWAYS, *(rules or _BY_DEFAULT)], IGNORE_FILE)
