"""Building a kustomization with the real kustomize, which may reach no file but ours."""

import posixpath
from collections.abc import Iterator
from typing import Any

from holdfast_common.concurrency import in_thread
from holdfast_common.kube import codec
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import PostBuild
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.dates import quote_dates
from holdfast_component_reconciler.render.documents import read_documents, read_objects, text_of
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.programs import ProgramFailed, Runner

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_MANIFESTS = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_YAML_FILES = ("crds", "configurations", "patchesstrategicmerge", "path", "paths", "targetfilepath")
_DATA_FILES = ("files", "envs", "env")
_SECTIONS = (
    "patches",
    "patchesjson6902",
    "replacements",
    "openapi",
    "configmapgenerator",
    "secretgenerator",
)


def kustomization_in(given: Files, folder: str) -> str | None:
    return next((path for name in NAMES if (path := posixpath.join(folder, name)) in given), None)


async def build(given: Files, folder: str, runner: Runner) -> list[Rendered]:
    reach, root = _Reach(given), runner.folder / "kustomize"

    def lay_out() -> None:
        reach.follow_folder(folder, folder)
        files.write_files(reach.needed, root)

    await in_thread(lay_out)
    try:
        output = await runner.run("kustomize", ["build", str(root / folder)])
    except ProgramFailed as error:
        await in_thread(reach.read_manifests)  # ours names the file and line
        lines = [each for each in error.complaint.splitlines() if not each.startswith("# Warning")]
        complaint = " ".join(lines).removeprefix("Error: ").replace(f"{root}/", "")
        raise ComponentError(f"kustomize: {complaint.replace(str(root), '.')}") from None
    found = await in_thread(read_objects, output.decode(errors="replace"), "kustomize's output")
    return [Rendered(each.body, kustomization_in(given, folder) or "") for each in found]


async def patch(objects: list[Rendered], post_build: PostBuild, runner: Runner) -> list[Rendered]:
    kustomization = {
        "resources": ["objects.yaml"],
        "patches": [
            {**each, "patch": quote_dates(each["patch"])} if each.get("patch") else each
            for each in post_build.patches
        ],
        "images": post_build.images,
    }
    stream = b"\n---\n".join(codec.encode(each.body) for each in objects)
    given: Files = {
        "spec.postBuild/kustomization.yaml": codec.encode(kustomization),
        "spec.postBuild/objects.yaml": stream,
    }
    try:
        patched = await build(given, "spec.postBuild", runner)
    except ComponentError as error:
        raise ComponentError(f"spec.postBuild: {error}") from None
    origins = {
        (each.body["kind"], each.body["metadata"].get("name")): each.origin for each in objects
    }
    return [
        Rendered(obj, origins.get((obj["kind"], obj["metadata"]["name"]), "spec.postBuild"))
        for obj in (each.body for each in patched)
    ]


class _Reach:
    """Follows every reference, since kustomize has no switch against URLs or `../../..`."""

    def __init__(self, given: Files) -> None:
        self.needed: Files = {}
        self._given = given
        self._manifests: list[str] = []

    def follow_folder(self, folder: str, named_in: str) -> None:
        found = [path for name in NAMES if (path := posixpath.join(folder, name)) in self._given]
        if not found:
            raise ComponentError(f"{named_in}: {folder or '.'} has no kustomization.yaml")
        for path in found:
            if path not in self.needed:
                for document, _ in read_documents(self._take_yaml(path), path):
                    self._follow_all(document, folder, path)

    def read_manifests(self) -> None:
        for path in self._manifests:
            read_objects(files.read(self.needed[path]).decode(), path)

    def _follow_all(self, document: object, folder: str, named_in: str) -> None:
        for field, reference in _references(document):
            if field in _PLUGINS and "\n" in reference:
                self._follow_plugins(reference, folder, named_in)
            elif not (field in ("patchesstrategicmerge", "paths") and _is_inline(reference)):
                target = reference.partition("=")[2] if field == "files" else ""
                self._follow(field, target or reference, folder, named_in)

    def _follow(self, field: str, reference: str, folder: str, named_in: str) -> None:
        path = None if "://" in reference else files.inside(folder, reference)
        if path is None:
            raise ComponentError(f"{named_in}: {reference!r} is remote or outside the artifact")
        if path not in self._given:
            if not any(files.is_under(each, path) for each in self._given):
                raise ComponentError(
                    f"{named_in}: there is no {reference!r}. Remote bases are refused, and a "
                    "folder outside spec.path must be in includedKustomizations"
                )
            self.follow_folder(path, named_in)
        elif field in _DATA_FILES:
            self.needed.setdefault(path, self._given[path])  # to the byte
        elif field not in _PLUGINS:
            self._take_yaml(path)
            self._manifests += [path] if field in _MANIFESTS else []
        elif path not in self.needed:
            self._follow_plugins(self._take_yaml(path), folder, path)

    def _follow_plugins(self, text: str, folder: str, named_in: str) -> None:
        for each in read_objects(text, named_in):
            if each.body["apiVersion"] != "builtin":
                raise ComponentError(f"{each.origin}: the plugin {each.body['kind']} is refused")
            self._follow_all(each.body, folder, named_in)

    def _take_yaml(self, path: str) -> str:
        text = text_of(files.read(self._given[path]), path).replace("\r\n", "\n")
        kustomization = posixpath.basename(path) in NAMES
        self.needed[path] = quote_dates(text, kustomization=kustomization).encode()
        return text


def _references(section: Any) -> Iterator[tuple[str, str]]:
    """kustomize matches the names of fields in any case."""
    for name, value in section.items() if isinstance(section, dict) else ():
        field = name.casefold()
        if value and field in ("helmcharts", "helmchartinflationgenerator"):
            raise ComponentError(f"{name} is refused: point spec.path at the chart instead")
        for each in value if isinstance(value, list) else [value]:
            if field in _SECTIONS:
                yield from _references(each)
            elif (
                each
                and isinstance(each, str)
                and field in (*_MANIFESTS, *_PLUGINS, *_YAML_FILES, *_DATA_FILES)
            ):
                yield field, each


def _is_inline(patch_or_path: str) -> bool:
    return "\n" in patch_or_path or patch_or_path.startswith("{")
