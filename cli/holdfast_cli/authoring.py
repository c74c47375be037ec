"""Making a Component's and a Blueprint's manifests from local files."""

import posixpath
import re
import sys
from collections.abc import Collection
from pathlib import Path

from holdfast_cli.gitignore import ignored_by_git
from holdfast_cli.terminal import notice
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.engine_facade import CONFIG_FILE
from holdfast_component_reconciler.facade import (
    API_VERSION,
    ComponentError,
    gaps,
    list_files,
    merge_values,
    read_values_file,
    source_ignores,
    text_of,
)

#: etcd takes 1.5 MiB, and the object also lists who wrote each of its files.
_LARGEST_BLUEPRINT = 1 << 20
_MOST_LISTED = 5
#: What file managers and editors leave behind.
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|\._.*|\..+\.sw[op]")
_PICTURE_OR_ARCHIVE = re.compile(r"\.(jpe?g|gif|png|wmv|flv|tar\.gz|zip)$", re.IGNORECASE)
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
        layers.append(read_values_file(raw, name))
    return merge_values(*layers)


def read_folder(folder: Path, *, include_ignored: bool) -> dict[str, str]:
    """Read the folder's files, less what git and .sourceignore leave out.

    What a Blueprint cannot hold is recorded in it, so that a render which uses it fails.
    """
    if not folder.is_dir():
        raise ComponentError(f"--dir: {folder} is not a folder")
    files, lacking, size = {}, dict[str, gaps.Cause](), 0
    listed = _listed(folder, include_ignored=include_ignored)
    try:
        ignores = source_ignores(listed, lambda name: text_of((folder / name).read_bytes(), name))
        for name, content in listed.items():
            if ignores(name) or _is_litter(name):
                continue
            if _PACKED_CHART.search(name):
                raise ComponentError(f"{name} is packed, and a Blueprint holds text; unpack it")
            if cause := _why_lacking(name, content):
                lacking[name] = cause
                notice(f"--dir {folder}: left out: {gaps.Gap(name, cause).error()}")
            elif (size := size + (folder / name).stat().st_size) > _LARGEST_BLUEPRINT:
                raise ComponentError(
                    f"with {name} it passes the 1 MiB of a Blueprint; use --git or --oci"
                )
            else:
                files[name] = text_of((folder / name).read_bytes(), name)
    except OSError as error:
        raise ComponentError(f"--dir: {error.filename}: {error.strerror}") from None
    except ComponentError as error:
        raise ComponentError(f"--dir {folder}: {error}, or list it in .sourceignore") from None
    if not files:
        raise ComponentError(f"--dir: {folder} has no files")
    return files | gaps.as_file(lacking)


def _why_lacking(name: str, content: object) -> gaps.Cause | None:
    if not isinstance(content, Path):
        return gaps.Cause.LINK
    if gaps.is_lfs_pointer(content, content.stat().st_size):
        return gaps.Cause.LFS
    return gaps.Cause.BINARY if _PICTURE_OR_ARCHIVE.search(name) else None


def _listed(folder: Path, *, include_ignored: bool) -> dict[str, object]:
    try:
        listed = {
            name: content
            for name, content in list_files(folder, "").items()
            if not isinstance(content, Path) or content.is_file()
        }
        ignored = set() if include_ignored else ignored_by_git(folder, list(listed))
    except OSError as error:
        raise ComponentError(f"--dir: {error.filename}: {error.strerror}") from None
    if ignored:
        notice(
            f"--dir {folder}: left out what git ignores: {listing(ignored)}; "
            "--include-ignored would take it"
        )
    return {name: content for name, content in listed.items() if name not in ignored}


def listing(names: Collection[str]) -> str:
    """Name the first few files, those nearest to the folder's root first."""
    first = sorted(names, key=lambda name: (name.count("/"), name))[:_MOST_LISTED]
    more = f" and {len(names) - len(first)} more" if len(names) > len(first) else ""
    return ", ".join(first) + more


def _is_litter(name: str) -> bool:
    return bool(_LITTER.fullmatch(posixpath.basename(name)))


def templating_for(files: dict[str, str], path: str, values: Json) -> str:
    """Choose `spec.templating` as the other sources do by default, which a Blueprint does not."""
    config = posixpath.normpath(posixpath.join(path.lstrip("/"), CONFIG_FILE))
    return "Enabled" if values or config in files else "Disabled"
