"""A chart's .helmignore, by helm's rules, which are not git's."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.yaml.documents import text_of

_NAME = ".helmignore"
_MOST_COMPARISONS = 2_000_000


@dataclass(frozen=True)
class _Rule:
    parts: list[str]
    anchored: bool
    only_folders: bool
    negated: bool

    def ignores(self, path: list[str], is_folder: bool) -> bool:
        compared = path if self.anchored else path[-1:]
        matches = (
            (is_folder or not self.only_folders)
            and len(compared) == len(self.parts)
            and all(map(fnmatchcase, compared, self.parts))
        )
        return matches != self.negated


def emptied(chart: Files) -> Files:
    """Empty .helmignore, since helm would apply it to the folder that it gets from us."""
    return chart | {_NAME: b""} if _NAME in chart else chart


def without_ignored(chart: Files) -> Files:
    """Drop the files that .helmignore names, and empty that file.

    Otherwise helm would apply the rules to the packed subcharts too, since it gets those unpacked.
    """
    if _NAME not in chart:
        return chart
    lines = (line.strip() for line in text_of(files.read(chart[_NAME]), _NAME).splitlines())
    patterns = [line for line in lines if line and not line.startswith("#")]
    if len(patterns) * sum(name.count("/") + 1 for name in chart) > _MOST_COMPARISONS:
        raise ComponentError(f"{_NAME}: {len(patterns)} rules are too many for {len(chart)} files")
    rules = [_rule(pattern) for pattern in patterns]

    def is_ignored(name: str) -> bool:
        path = name.split("/")
        # Charts often ignore *.tgz, which is meant for their own packages.
        is_subchart = path[-2:-1] == ["charts"] and name.endswith(".tgz")
        ends = range(1, len(path) + (not is_subchart))
        return any(rule.ignores(path[:end], end < len(path)) for end in ends for rule in rules)

    return {name: content for name, content in emptied(chart).items() if not is_ignored(name)}


def _rule(line: str) -> _Rule:
    if "**" in line:
        raise ComponentError(f"{_NAME}: helm does not support ** in {line!r}")
    pattern = line.removeprefix("!").removesuffix("/")
    glob = re.sub(r"\\(.)", r"[\1]", pattern.removeprefix("/").replace("[^", "[!"))
    return _Rule(glob.split("/"), "/" in pattern, line.endswith("/"), line.startswith("!"))
