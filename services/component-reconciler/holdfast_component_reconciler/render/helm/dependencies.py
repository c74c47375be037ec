"""Completing a chart from git with the dependencies that its charts/ lacks."""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from holdfast_component_reconciler import gaps, semver
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files, Tree
from holdfast_component_reconciler.render.helm import helmignore, stand_ins
from holdfast_component_reconciler.render.yaml.documents import read_mapping
from holdfast_component_reconciler.workers.process import ask

_MOST = 100
_REMOTE = ("http://", "https://", "oci://")
_VENDORED = re.compile(r"charts/[^/]+/Chart\.yaml")


class Dependency(NamedTuple):
    """A chart that another chart depends on."""

    repository: str
    name: str
    # A range of versions.
    version: str
    #: The version in the lock file. Empty if that lacks it, and None if there is no such file.
    locked: str | None = None

    @property
    def fits_its_lock(self) -> bool:
        """A lock matters only for a chart from a repository. Any other is what the commit has."""
        is_locked = self.locked is not None and self.repository.startswith(_REMOTE)
        return not is_locked or self._admits(self.locked or "")

    def is_met_by(self, version: str) -> bool:
        if self.locked is not None and self.repository.startswith(_REMOTE):
            same = version.removeprefix("v") == self.locked.removeprefix("v")
            return same and self.fits_its_lock
        return self._admits(version)

    def _admits(self, version: str) -> bool:
        if not self.version:
            return bool(version)
        return version == self.version or bool(semver.highest(self.version, [version]))


@dataclass
class Completer:
    """Adds a chart's missing dependencies, from the artifact or from their repositories."""

    tree: Tree
    #: Unpacks a chart's packed subcharts.
    unpack: Callable[[Files], Files]
    _added: int = 0

    def completed(self, chart: Files, folder: str) -> Files:
        """Return the chart with its missing dependencies added.

        `chart` has paths relative to `folder`, and no packed subchart.
        """
        wanted = list(dict.fromkeys(_dependencies(chart, folder)))
        chart, present, outdated = _without_outdated(chart, wanted)
        for dependency in wanted:
            if any(dependency.is_met_by(version) for version in present.get(dependency.name, ())):
                continue
            self._added += 1
            place = f"charts/dependency-{self._added}"
            try:
                if self._added > _MOST:
                    raise ComponentError(f"dependencies form a cycle, or are more than {_MOST}")
                loaded = self._load(dependency, folder, outdated.get(dependency.name, ()))
                chart |= {f"{place}/{name}": content for name, content in loaded.items()}
            except ComponentError as error:
                if not str(error).startswith("the dependency "):  # only the innermost is named
                    error.args = (
                        f"the dependency {dependency.name} of {folder or 'the chart'}: {error}",
                    )
                raise
        return chart

    def _load(self, dependency: Dependency, folder: str, outdated: Collection[str]) -> Files:
        """Fetch or read a dependency. `outdated` has the versions of its copies in charts/."""
        repository = dependency.repository
        if not dependency.fits_its_lock:
            raise ComponentError("the lock file is out of date; run helm dependency update")
        if repository.startswith(_REMOTE):
            root: Path = ask("chart", dependency)
            return self.unpack(Tree(root).below(files.folder_at(root, "")))
        if not repository.startswith("file://"):
            self._refuse_ignored_copy(dependency, folder)
            found = f"has {join_truncated(outdated)} in" if outdated else "is not in"
            asked = f", not {dependency.locked or dependency.version}," * bool(outdated)
            raise ComponentError(f"it {found} charts/{asked or ','} and its repository is no URL")
        path = files.inside(folder, repository.removeprefix("file://"))
        if path:
            gaps.refuse_gap_at(self.tree.root, path)
        if path is None or "Chart.yaml" not in (local := self.tree.below(path)):
            raise ComponentError(f"{repository} is no chart in the artifact")
        if not dependency._replace(locked=None).is_met_by(version := _about(local, "")[1]):
            raise ComponentError(
                f"{repository} has the version {version}, not {dependency.version}; "
                "correct that in Chart.yaml"
            )
        local = helmignore.without_ignored(self.tree.ignored_below(path) | local)
        return self.completed(self.unpack(stand_ins.without_own_gaps(local)), path)

    def _refuse_ignored_copy(self, dependency: Dependency, folder: str) -> None:
        """Raise if a .sourceignore has left out a copy in charts/. Only its path is known."""
        named = rf"{re.escape(dependency.name)}(-v?\d+\.[^/]+)?(/Chart\.yaml|\.tgz)"
        for path, gap in self.tree.ignored_below(posixpath.join(folder, "charts")).items():
            if isinstance(gap, gaps.Gap) and re.fullmatch(named, path):
                raise gap.error()


def _without_outdated(
    chart: Files, wanted: list[Dependency]
) -> tuple[Files, dict[str, list[str]], dict[str, list[str]]]:
    """Drop the copies in charts/ that are of no version that is asked for.

    Also returns the versions of the copies that stay and of those that go, by their names.
    """
    present, outdated, gone = dict[str, list[str]](), dict[str, list[str]](), []
    for folder in (path.removesuffix("Chart.yaml") for path in chart if _VENDORED.fullmatch(path)):
        name, version = _about(chart, folder)
        asking = [dependency for dependency in wanted if dependency.name == name]
        if asking and not any(dependency.is_met_by(version) for dependency in asking):
            outdated.setdefault(name, []).append(version)
            gone.append(folder)
        else:
            present.setdefault(name, []).append(version)
    kept = {name: content for name, content in chart.items() if not name.startswith(tuple(gone))}
    return kept, present, outdated


def _about(chart: Files, folder: str) -> tuple[str, str]:
    """Read the name and version of the chart in a folder, which is empty or ends in a slash."""
    about = read_mapping(files.read(chart[f"{folder}Chart.yaml"]), f"{folder}Chart.yaml")
    return str(about.get("name")), str(about.get("version"))


def _dependencies(chart: Files, folder: str) -> list[Dependency]:
    old = "requirements.yaml" in chart
    listing, lock = (
        ("requirements.yaml", "requirements.lock") if old else ("Chart.yaml", "Chart.lock")
    )
    wanted = _listed(chart, folder, listing)
    if lock not in chart:
        return wanted
    pinned = _listed(chart, folder, lock)

    def locked(dependency: Dependency) -> Dependency:
        """Pin it by the lock, which has the same order, and a URL in place of a nickname."""
        url = dependency.repository.rstrip("/") if "://" in dependency.repository else ""
        for pin in pinned:
            if pin.name == dependency.name and url in ("", pin.repository.rstrip("/")):
                pinned.remove(pin)
                return dependency._replace(repository=pin.repository, locked=pin.version)
        return dependency._replace(locked="")

    return list(map(locked, wanted))


def _listed(chart: Files, folder: str, name: str) -> list[Dependency]:
    where = posixpath.join(folder, name)
    entries = read_mapping(files.read(chart[name]), where).get("dependencies") or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ComponentError(f"{where}: dependencies must be a list of mappings")
    fields = "repository", "name", "version"
    return [
        Dependency._make([*(str(entry.get(field) or "") for field in fields), None])
        for entry in entries
    ]
