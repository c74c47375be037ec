"""Making a Component's and a Blueprint's manifests from local files."""

import posixpath
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from holdfast_cli.gitignore import ignored_by_git
from holdfast_cli.terminal import notice
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import (
    API_VERSION,
    CONFIG_FILE,
    ComponentError,
    list_files,
    merge_values,
    read_mapping,
    source_ignores,
    text_of,
)

#: etcd takes 1.5 MiB, and the object also lists who wrote each of its files.
_LARGEST_BLUEPRINT = 1 << 20
_MOST_LISTED = 5
#: What file managers and editors leave behind.
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|\._.*|\..+\.sw[op]")
_PACKED_CHART = re.compile(r"(?:^|/)charts/[^/]+\.tgz$")


def manifest(kind: str, name: str, namespace: str | None, spec: Json) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def read_values(names: list[str]) -> Json:
    """Read and merge the files of values. Later files win."""
    layers = []
    for name in names:
        try:
            raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        except OSError as error:
            raise ComponentError(f"--values {name}: {error.strerror}") from None
        layers.append(read_mapping(raw, name))
    return merge_values(*layers)


def read_folder(folder: Path, *, include_ignored: bool) -> dict[str, str]:
    """Read the folder's files, less what git ignores and what a git source leaves out."""
    if not folder.is_dir():
        raise ComponentError(f"--dir: {folder} is not a folder")
    files, size = {}, 0
    names = _names_in(folder, include_ignored=include_ignored)
    try:
        ignores = source_ignores(names, lambda name: text_of((folder / name).read_bytes(), name))
        for name in (link for link in _lost_links(folder) if not ignores(link)):
            notice(f"--dir {folder}: {name} is left out: it links to nothing inside the folder")
        for name in (file for file in names if not ignores(file) and not _is_litter(file)):
            if _PACKED_CHART.search(name):
                raise ComponentError(f"{name} is packed, and a Blueprint holds text; unpack it")
            if (size := size + (folder / name).stat().st_size) > _LARGEST_BLUEPRINT:
                raise ComponentError(
                    f"with {name} it passes the 1 MiB of a Blueprint; use --git or --oci"
                )
            files[name] = text_of((folder / name).read_bytes(), name)
    except OSError as error:
        raise ComponentError(f"--dir: {error.filename}: {error.strerror}") from None
    except ComponentError as error:
        raise ComponentError(f"--dir {folder}: {error}, or list it in .sourceignore") from None
    if not files:
        raise ComponentError(f"--dir: {folder} has no files")
    return files


def _names_in(folder: Path, *, include_ignored: bool) -> list[str]:
    try:
        names = [name for name in list_files(folder, "") if (folder / name).is_file()]
        ignored = set() if include_ignored else ignored_by_git(folder, names)
    except OSError as error:
        raise ComponentError(f"--dir: {error.filename}: {error.strerror}") from None
    if ignored:
        notice(
            f"--dir {folder}: left out what git ignores: {listing(ignored)}; "
            "--include-ignored would take it"
        )
    return [name for name in names if name not in ignored]


def listing(names: Collection[str]) -> str:
    """Name the first few files, those nearest to the folder's root first."""
    first = sorted(names, key=lambda name: (name.count("/"), name))[:_MOST_LISTED]
    more = f" and {len(names) - len(first)} more" if len(names) > len(first) else ""
    return ", ".join(first) + more


def _lost_links(folder: Path) -> Iterator[str]:
    for path in filter(Path.is_symlink, folder.rglob("*")):
        if not path.exists() or not path.resolve().is_relative_to(folder.resolve()):
            yield path.relative_to(folder).as_posix()


def _is_litter(name: str) -> bool:
    return bool(_LITTER.fullmatch(posixpath.basename(name)))


def templating_for(files: dict[str, str], path: str, values: Json) -> str:
    """Choose `spec.templating` as the other sources do by default, which a Blueprint does not."""
    config = posixpath.normpath(posixpath.join(path.lstrip("/"), CONFIG_FILE))
    return "Enabled" if values or config in files else "Disabled"
