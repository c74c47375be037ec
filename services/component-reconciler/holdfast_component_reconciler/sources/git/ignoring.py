"""The files that a repository's .sourceignore leaves out of its artifact, by Flux's rules."""

import posixpath
import re
from collections.abc import Callable, Iterable

from holdfast_component_reconciler.workers.ignore_files import gitignore_matcher

IGNORE_FILE = ".sourceignore"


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
    return gitignore_matcher([*rules, ".git/"], IGNORE_FILE, last_rule_wins=True)
