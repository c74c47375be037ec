"""Completing a chart from git with the dependencies that its charts/ lacks."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files, Tree
from holdfast_component_reconciler.render.helm import helmignore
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
        chart, present = _without_outdated(chart, wanted)
        for dependency in wanted:
            if dependency.name in present:
                continue
            self._added += 1
            place = f"charts/dependency-{self._added}"
            try:
                if self._added > _MOST:
                    raise ComponentError(f"dependencies form a cycle, or are more than {_MOST}")
                chart |= {
                    f"{place}/{name}": v for name, v in self._load(dependency, folder).items()
                }
            except ComponentError as error:
                if not str(error).startswith("the dependency "):  # only the innermost is named
                    error.args = (
                        f"the dependency {dependency.name} of {folder or 'the chart'}: {error}",
                    )
                raise
        return chart

    def _load(self, dependency: Dependency, folder: str) -> Files:
        repository = dependency.repository
        if repository.startswith(_REMOTE):
            root: Path = ask("chart", dependency)
            return self.unpack(Tree(root).below(files.folder_at(root, "")))
        if not repository.startswith("file://"):
            raise ComponentError("it is not in charts/, and its repository is no URL")
        path = files.inside(folder, repository.removeprefix("file://"))
        if path is None or "Chart.yaml" not in (local := self.tree.below(path)):
            raise ComponentError(f"{repository} is no chart in the artifact")
        return self.completed(self.unpack(helmignore.without_ignored(local)), path)


def _without_outdated(chart: Files, wanted: list[Dependency]) -> tuple[Files, set[str]]:
    """Drop the vendored copies that the lock contradicts, and return the others' names too."""
    vendored: dict[str, dict[str, str]] = {}
    for path in filter(_VENDORED.fullmatch, chart):
        about = read_mapping(files.read(chart[path]), path)
        version = str(about.get("version")).removeprefix("v")
        vendored.setdefault(str(about.get("name")), {})[path.removesuffix("Chart.yaml")] = version
    outdated: list[str] = []
    for dependency in wanted:
        copies = vendored.get(dependency.name, {})
        fetchable = dependency.locked and dependency.repository.startswith(_REMOTE)
        if fetchable and str(dependency.locked).removeprefix("v") not in copies.values():
            outdated += vendored.pop(dependency.name, ())
    gone = tuple(outdated)
    return {name: value for name, value in chart.items() if not name.startswith(gone)}, set(
        vendored
    )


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
