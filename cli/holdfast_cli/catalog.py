"""The chart's files that the command prints or installs."""

from collections.abc import Collection
from pathlib import Path


def chart_files() -> Path:
    """Find the CRDs and alert rules: the wheel's copy, or in an editable install the chart's."""
    package = Path(__file__).parent
    own = package / "files"
    return own if own.is_dir() else package.parents[1] / "charts" / "holdfast" / "files"


def _crd_files() -> list[Path]:
    return sorted((chart_files() / "crds").glob("*.yaml"))


def crd_groups() -> list[str]:
    return sorted({path.name.partition("_")[0] for path in _crd_files()})


def crd_manifests(groups: Collection[str] = ()) -> str:
    """Return the CRDs of the given API groups, or of all, as one YAML stream."""
    return "".join(
        f"---\n{path.read_text(encoding='utf-8')}"
        for path in _crd_files()
        if not groups or path.name.partition("_")[0] in groups
    )
