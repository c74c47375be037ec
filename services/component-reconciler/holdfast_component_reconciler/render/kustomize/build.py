"""Building a kustomization with the real kustomize, which may reach no file but ours."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from holdfast_common.kube import codec
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.names import DECRYPT
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import Kustomize, PostBuild
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.kustomize.dates import quote_dates
from holdfast_component_reconciler.render.notes import Notes
from holdfast_component_reconciler.render.runner import ProgramFailed, Runner
from holdfast_component_reconciler.render.yaml.documents import (
    as_yaml,
    read_documents,
    read_objects,
    text_of,
)

#: Gives the files at a path of the artifact that were not given before, and the reason if the
#: file at that path is still encrypted.
Load = Callable[[str], tuple[Files, ComponentError | None]]

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_COPIES = ".holdfast"
_OVERLAID = "spec.kustomize"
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


def build(
    given: Files,
    folder: str,
    runner: Runner,
    notes: Notes,
    load: Load | None = None,
    overlay: Kustomize | None = None,
    *,
    in_place: bool = False,
) -> list[Rendered]:
    """Build a folder's kustomization. An overlay's components are paths from the root.

    With `in_place`, the overlay's fields are put into that kustomization, as Flux does it.
    """
    reach, root = _Reach(given, load, notes), runner.folder / "kustomize"
    top, overlay = root / folder, overlay if overlay and overlay.needs_build else None
    for entry in overlay.patches if overlay else ():
        notes.noting_variables(entry.get("patch", ""))
    if overlay and in_place:
        reach.edit(kustomization_in(given, folder) or "", _fields_of(overlay, folder))
    reach.follow_folder(folder, folder)
    if overlay and not in_place:
        for component in overlay.components:
            reach.follow_component(component)
        fields = _fields_of(overlay, "") | {"resources": [f"../kustomize/{folder}"]}
        fields["components"] = [f"../kustomize/{path}" for path in overlay.components]
        files.write_files({NAMES[0]: codec.encode(fields)}, top := runner.folder / "overlay")
    files.write_files(reach.needed, root)
    try:
        output = runner.run("kustomize", ["build", str(top)])
    except ProgramFailed as error:
        reach.read_manifests()  # our own error names the file and line
        lines = [line for line in error.complaint.splitlines() if not line.startswith("# Warning")]
        complaint = " ".join(lines).removeprefix("Error: ").replace(f"{root}/", "")
        raise ComponentError(f"kustomize: {complaint.replace(str(root), '.')}") from None
    try:
        found = read_objects(output.decode(errors="replace"), "kustomize's output")
    except ComponentError:
        reach.read_manifests()
        raise
    if reach.undecrypted and all(
        annotations_of(rendered.body).get(DECRYPT) != "disabled" for rendered in found
    ):
        raise reach.undecrypted
    return [Rendered(rendered.body, kustomization_in(given, folder) or "") for rendered in found]


def _fields_of(overlay: Kustomize, folder: str) -> dict[str, Any]:
    """Return an overlay as the fields of a kustomization in this folder."""
    fields = {
        "components": [posixpath.relpath(f"/{path}", f"/{folder}") for path in overlay.components],
        "namespace": overlay.namespace,
        "namePrefix": overlay.name_prefix,
        "nameSuffix": overlay.name_suffix,
        "patches": _with_dates_quoted(overlay.patches),
        "images": list(overlay.images),
    }
    return {name: value for name, value in fields.items() if value}


def _with_dates_quoted(patches: Sequence[Json]) -> list[Json]:
    return [
        {**entry, "patch": quote_dates(entry["patch"])} if entry.get("patch") else entry
        for entry in patches
    ]


def overlaid(
    objects: list[Rendered],
    overlay: Kustomize,
    runner: Runner,
    notes: Notes,
    given: Files,
    load: Load,
) -> list[Rendered]:
    """Apply an overlay to objects that came from no kustomization."""
    built = build(given | _as_base(objects, _OVERLAID, {}), _OVERLAID, runner, notes, load, overlay)
    return _with_origins(built, objects, _OVERLAID)


def patch(objects: list[Rendered], post_build: PostBuild, runner: Runner) -> list[Rendered]:
    kustomization = {
        "patches": _with_dates_quoted(post_build.patches),
        "images": post_build.images,
    }
    given = _as_base(objects, "spec.postBuild", kustomization)
    try:
        patched = build(given, "spec.postBuild", runner, Notes())
    except ComponentError as error:
        raise ComponentError(f"spec.postBuild: {error}") from None
    return _with_origins(patched, objects, "spec.postBuild")


def _as_base(objects: list[Rendered], folder: str, fields: dict[str, Any]) -> Files:
    stream = b"\n---\n".join(codec.encode(rendered.body) for rendered in objects)
    kustomization = codec.encode({"resources": ["objects.yaml"], **fields})
    return {f"{folder}/{NAMES[0]}": kustomization, f"{folder}/objects.yaml": stream}


def _with_origins(built: list[Rendered], before: list[Rendered], default: str) -> list[Rendered]:
    origins = {
        (rendered.body["kind"], rendered.body["metadata"].get("name")): rendered.origin
        for rendered in before
    }
    return [
        Rendered(obj, origins.get((obj["kind"], obj["metadata"]["name"]), default))
        for obj in (rendered.body for rendered in built)
    ]


class _Reach:
    """Collects the files that a kustomization reaches, and refuses any outside the artifact.

    It follows every reference, since kustomize has no switch against URLs or `../../..`.

    kustomize's own restriction to a kustomization's folder stays on, as a second guard. A file
    from elsewhere in the artifact is copied into that folder, and the reference is changed.
    """

    def __init__(self, given: Files, load: Load | None, notes: Notes) -> None:
        self.needed: Files = {}
        # The error for a generator's file that is still encrypted, perhaps for the workload.
        self.undecrypted: ComponentError | None = None
        self._manifests: list[str] = []
        self._followed: set[tuple[str, str | None]] = set()
        self._notes = notes
        self._given = dict(given)
        self._load = load

    def follow_folder(self, folder: str, named_in: str, user: str | None = None) -> None:
        """Follow the references of a folder's kustomization.

        With a `user`, the resources are plugins, whose paths start from that folder.
        """
        found = [path for name in NAMES if (path := posixpath.join(folder, name)) in self._given]
        if not found:
            raise ComponentError(f"{named_in}: {folder or '.'} has no kustomization.yaml")
        for path in found:
            if (path, user) not in self._followed:
                self._notes.used.add(path)
                self._followed.add((path, user))  # a cycle ends here, and kustomize reports it
                text = self._yaml_at(path)
                documents = [document for document, _ in read_documents(text, path)]
                changed = self._follow_all(documents, folder, path, user)
                self.needed[path] = (changed or text).encode()

    def edit(self, path: str, fields: Json) -> None:
        """Set fields of a kustomization. Lists grow, but an image replaces one of its name."""
        match read_documents(self._yaml_at(path), path):
            case [(dict(document), _)]:
                names = [image["name"] for image in fields.get("images", ())]
                for name, value in fields.items():
                    own = listed if isinstance(listed := document.get(name), list) else []
                    kept = [i for i in own if not (isinstance(i, dict) and i.get("name") in names)]
                    document[name] = [*kept, *value] if isinstance(value, list) else value
                self._given[path] = as_yaml(document).encode()
            case _:
                raise ComponentError(f"{path} is not one mapping")

    def follow_component(self, path: str) -> None:
        self._follow("components", path or ".", "", "spec.kustomize.components", None)

    def read_manifests(self) -> None:
        """Read the manifests after a failure, to mask any Secret that its message may quote."""
        for path in self._manifests:
            for rendered in read_objects(self._yaml_at(path), path):
                self._notes.hidden.add_object(rendered.body)

    def _follow_all(
        self, documents: list[Any], folder: str, named_in: str, user: str | None = None
    ) -> str | None:
        """Follow the documents' references, and return their new text if one had to change."""
        changed = False
        for document in documents:
            self._notes.hidden.add(list(_secret_literals(document)))
        for field, holder, at in [
            found for document in documents for found in _references(document)
        ]:
            reference = holder[at]
            if field in _PLUGINS and "\n" in reference:
                holder[at] = self._follow_plugins(reference, folder, named_in)
            elif not (field in ("patchesstrategicmerge", "paths") and _is_inline(reference)):
                target = (reference.partition("=")[2] if field == "files" else "") or reference
                followed = self._follow(field, target, folder, named_in, user)
                holder[at] = reference.removesuffix(target) + followed
            changed |= holder[at] != reference
        return "---\n".join(map(as_yaml, documents)) if changed else None

    def _follow(
        self, field: str, reference: str, folder: str, named_in: str, user: str | None
    ) -> str:
        """Collect what one reference names, and return the reference as kustomize is to get it."""
        path = None if "://" in reference else files.inside(folder, reference)
        if path is None:
            raise ComponentError(f"{named_in}: {reference!r} is remote or outside the artifact")
        loaded, undecrypted = self._load(path) if self._load else ({}, None)
        if loaded:
            self._given = loaded | self._given
        if undecrypted and field not in _DATA_FILES:
            raise undecrypted
        self.undecrypted = self.undecrypted or undecrypted
        if path not in self._given:
            if not any(files.is_under(name, path) for name in self._given):
                raise ComponentError(
                    f"{named_in}: there is no {reference!r}. Remote bases are refused"
                )
            self.follow_folder(path, named_in, folder if field in _PLUGINS else user)
            return reference
        place = path
        self._notes.used.add(path)
        if not files.is_under(path, folder):
            reference = posixpath.join(_COPIES, path)
            place = posixpath.join(folder, reference)
        if field in _DATA_FILES:
            self.needed.setdefault(place, self._given[path])  # data is copied byte for byte
        elif field not in _PLUGINS:
            text = self._yaml_at(path)
            if user is not None and field in _MANIFESTS:
                documents = [document for document, _ in read_documents(text, path)]
                text = self._follow_all(documents, user, path) or text
            self.needed[place] = text.encode()
            self._manifests += [path] if field in _MANIFESTS else []
        elif place not in self.needed:
            self.needed[place] = b""
            text = self._yaml_at(path)
            self.needed[place] = (self._follow_plugins(text, folder, path)).encode()
        return reference

    def _follow_plugins(self, text: str, folder: str, named_in: str) -> str:
        plugins = read_objects(text, named_in)
        for rendered in plugins:
            if rendered.body["apiVersion"] != "builtin":
                raise ComponentError(
                    f"{rendered.origin}: the plugin {rendered.body['kind']} is refused"
                )
        return self._follow_all([rendered.body for rendered in plugins], folder, named_in) or text

    def _yaml_at(self, path: str) -> str:
        text = text_of(files.read(self._given[path]), path).replace("\r\n", "\n")
        if not files.is_under(path, _OVERLAID):  # those were noted as their users wrote them
            self._notes.noting_variables(text)
        return quote_dates(text, kustomization=posixpath.basename(path) in NAMES)


def _references(section: Any) -> Iterator[tuple[str, Any, str | int]]:
    """Yield each reference's field, with the mapping or list and the key that hold it.

    kustomize matches the names of fields in any case.
    """
    for name, value in section.items() if isinstance(section, dict) else ():
        field = name.casefold()
        if value and field in ("helmcharts", "helmchartinflationgenerator"):
            raise ComponentError(f"{name} is refused: point spec.path at the chart instead")
        holder: Any = value if isinstance(value, list) else section
        for at in range(len(value)) if holder is value else [name]:
            if field in _SECTIONS:
                yield from _references(holder[at])
            elif (
                holder[at]
                and isinstance(holder[at], str)
                and field in (*_MANIFESTS, *_PLUGINS, *_YAML_FILES, *_DATA_FILES)
            ):
                yield field, holder, at


def _secret_literals(document: object) -> Iterator[str]:
    generators = document.get("secretGenerator") if isinstance(document, dict) else None
    for generator in generators if isinstance(generators, list) else ():
        match generator:
            case {"literals": [*literals]}:
                yield from (str(literal).split("=", 1)[-1] for literal in literals)


def _is_inline(patch_or_path: str) -> bool:
    return "\n" in patch_or_path or patch_or_path.startswith("{")
