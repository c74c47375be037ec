"""One render from start to end, as a worker process runs it."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.inventory import Id, id_of
from holdfast_component_reconciler.api.revision import FilesRead, Rendered
from holdfast_component_reconciler.api.spec import (
    LIKE_ARGOCD,
    Kustomize,
    PostBuild,
    ValuesFile,
)
from holdfast_component_reconciler.errors import ComponentError, too_much_output
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render import files, generated, other_tools, values_files
from holdfast_component_reconciler.render.files import Files, Tree
from holdfast_component_reconciler.render.folder_config import CONFIG_FILE
from holdfast_component_reconciler.render.gotemplate.engine import Call
from holdfast_component_reconciler.render.helm import helmignore, hooks, stand_ins
from holdfast_component_reconciler.render.helm.chart import (
    OWN_FILES,
    Release,
    may_read_any_file,
    render_chart,
    unpack_subcharts,
)
from holdfast_component_reconciler.render.helm.dependencies import Completer
from holdfast_component_reconciler.render.kustomize import build
from holdfast_component_reconciler.render.kustomize.layout import Layout, manifests_in
from holdfast_component_reconciler.render.notes import Notes
from holdfast_component_reconciler.render.postbuild.substitution import substitute
from holdfast_component_reconciler.render.runner import Runner
from holdfast_component_reconciler.render.sops import ciphertext
from holdfast_component_reconciler.render.sops.decryption import Decryptor
from holdfast_component_reconciler.render.yaml.documents import (
    read_mapping,
    read_objects,
    refuse_too_many_values,
    text_of,
)
from holdfast_component_reconciler.render.yaml.values import merge
from holdfast_component_reconciler.workers.process import ask, doing

_LOCAL_CONFIG = "config.kubernetes.io/local-config"
_SKIP = b"+argocd:skip-file-rendering"
_LARGEST_OBJECT = 3 << 20


@dataclass(frozen=True, repr=False)
class Order:
    """Everything that a worker needs for one render."""

    #: Holds the artifact's files.
    root: Path
    #: spec.path, as `files.folder_at` gives it.
    folder: str
    references: References
    # Whether to run templates. None means only if the folder has a configuration.
    templating: bool | None
    post_build: PostBuild
    # It is set only for a chart.
    release: Release | None
    #: The calls of an earlier render of these inputs.
    foreseen: list[Call]
    scratch: Path
    max_output: int
    #: Unpacks archives into folders, all within one budget.
    unpack: Callable[[Path, Path], object]
    #: Whether to fetch the dependencies that a chart lacks.
    completes_chart: bool
    #: The chart came as an archive, to which helm applies no .helmignore.
    is_packaged: bool
    #: Whether to tell which files were read.
    notes_files: bool
    values_files: tuple[ValuesFile, ...]
    kustomize: Kustomize
    #: `Component.rendered_like` and `Component.target_namespace`.
    like: str
    namespace: str

    @property
    def like_argocd(self) -> bool:
        return self.like.startswith(LIKE_ARGOCD)


@dataclass(frozen=True, repr=False)
class Output:
    """What a worker sends back from one render."""

    # The objects, as JSON.
    objects: bytes
    secrets: set[str]
    templated: bool
    warnings: list[str]
    #: A chart's name and version.
    chart: tuple[str, str] | None
    read: FilesRead | None
    generated: tuple[str, ...]
    depends_on_the_past: bool
    #: The values with those of spec.valuesFiles, or None without such files.
    values: Json | None


def render(order: Order) -> Output:
    references, runner = order.references, Runner(order.scratch, order.max_output)
    secrets, notes = Redactor(references.secrets), Notes()
    tree = Tree(order.root)
    keys = references.decryption_keys
    decryptor = None if keys is None else Decryptor(keys, runner, secrets)
    notes.hidden.add(keys)
    with secrets.masking(), notes.hidden.masking():
        if order.like_argocd:
            other_tools.refuse_unlike_argocd(
                tree, order.folder, recursive=order.like != LIKE_ARGOCD
            )
        if order.values_files:
            wanted, remote = order.values_files, references.remote_files
            of_files = values_files.merged(wanted, remote, tree, order.folder, decryptor)
            references = replace(references, values=merge(of_files, references.values))
            order = replace(order, references=references)
        if order.release:
            objects = _render_chart(order, tree, order.release, runner, decryptor, notes)
            layout = Layout(tree, runner, _answer, order.foreseen, decryptor, templating=False)
            objects = _overlaid(objects, order, runner, notes, {}, layout.load)
        else:
            objects = _render_folder(order, tree, runner, decryptor, notes)
        objects = _with_metadata(objects, order.kustomize)
        if references.variables or order.post_build.substitute_from:
            doing("postBuild's substitution")
            objects = substitute(
                objects, references.variables, notes, partial=references.lacks_variables
            )
        doing("the render")
        if objects and (order.post_build.patches or order.post_build.images):
            objects = _rebuilt(
                objects, notes, lambda all_: build.patch(all_, order.post_build, runner)
            )
        objects = other_tools.translate(objects, order.namespace, of_chart=bool(order.release))
        ciphertext.clear(objects, decryptor)
        ciphertext.refuse_in_values(
            (*notes.values, msgspec.json.encode(references.values)), objects
        )
    encoded = msgspec.json.encode(objects)
    if len(encoded) > order.max_output:
        raise too_much_output("the render", order.max_output)
    refuse_too_many_values([rendered.body for rendered in objects], "the render")
    for rendered in objects if len(encoded) > _LARGEST_OBJECT else ():
        if len(msgspec.json.encode(rendered.body)) > _LARGEST_OBJECT:
            name = rendered.body["metadata"].get("name")
            subject = f"{rendered.origin}: {rendered.body['kind']} {name}"
            raise ComponentError(f"{subject} is larger than the 3 MiB that an API server takes")
    warnings = [secrets(warning) for warning in notes.warnings]
    paths = tuple(sorted(tree.paths))
    read = (
        FilesRead(
            order.folder, paths, files.digest_of_files(order.root, paths), references.remote_digest
        )
        if order.notes_files
        else None
    )
    given = msgspec.json.encode([references.values, references.variables]).decode()
    # A value may be a template too, which `tpl` runs.
    templates = "\n".join([*runner.templates, given]) if runner.templates else ""
    return Output(
        encoded,
        set(secrets.secrets),
        "helm" in runner.ran,
        warnings,
        notes.chart,
        read,
        generated.generated_secrets(objects, templates),
        generated.depends_on_the_past(templates),
        references.values if order.values_files else None,
    )


def _answer(call: Call) -> object:
    return ask("call", call)


def _render_chart(
    order: Order,
    tree: Tree,
    release: Release,
    runner: Runner,
    decryptor: Decryptor | None,
    notes: Notes,
) -> list[Rendered]:
    folder, values = order.folder, order.references.values

    def unpack(chart: Files) -> Files:
        return unpack_subcharts(chart, runner.folder, order.unpack)

    chart = tree.ignored_below(folder) | tree.below(folder)
    chart = helmignore.emptied(chart) if order.is_packaged else helmignore.without_ignored(chart)
    chart = unpack(stand_ins.without_own_gaps(chart))
    if order.completes_chart:
        chart = Completer(tree, unpack).completed(chart, folder)
    chart = decryptor.decrypted(chart) if decryptor else chart
    if order.notes_files and not may_read_any_file(chart, values):
        tree.paths.remove(folder)
        tree.paths.update(posixpath.join(folder, file) for file in OWN_FILES)
    notes.values += (files.read(v) for k, v in chart.items() if k == "values.yaml")
    objects = render_chart(chart, folder, values, release, runner, _answer, order.foreseen, notes)
    about = read_mapping(files.read(chart["Chart.yaml"]), "Chart.yaml")
    notes.chart = str(about.get("name")), str(about.get("version"))
    return objects


def _render_folder(
    order: Order, tree: Tree, runner: Runner, decryptor: Decryptor | None, notes: Notes
) -> list[Rendered]:
    folder, values, templating = order.folder, order.references.values, order.templating
    if templating is None:
        templating = (order.root / folder / CONFIG_FILE).is_file()
    if values and not templating:
        notes.warnings.append("the values are not used, since spec.templating is Disabled")
    layout = Layout(tree, runner, _answer, order.foreseen, decryptor, templating=templating)
    expanded = layout.expand(folder, values)
    doing("reading the YAML")
    if build.kustomization_in(expanded, folder):
        objects = build.build(
            expanded,
            folder,
            runner,
            notes,
            layout.load,
            _overlay(order),
            in_place=bool(order.like),
        )
        objects = other_tools.with_helm_hooks_as_argos(objects) if order.like_argocd else objects
    else:

        def load(path: str) -> tuple[Files, ComponentError | None]:
            """Keep what is loaded: the layout gives it once, and several builds may share it."""
            loaded, error = layout.load(path)
            expanded.update(loaded | expanded if loaded else {})
            return loaded, error

        objects = _read_plain(expanded, _manifests(expanded, order), folder, runner, notes, load)
        objects = other_tools.with_helm_hooks_as_argos(objects) if order.like_argocd else objects
        objects = _overlaid(objects, order, runner, notes, expanded, load)
    notes.warnings += layout.check_values(notes.used)
    return objects


def _manifests(given: Files, order: Order) -> list[str]:
    """List what makes up a folder that has no kustomization."""
    folder = order.folder
    if order.like == LIKE_ARGOCD:
        given = {name: given[name] for name in given if posixpath.dirname(name) == folder}
    if order.like_argocd and (
        code := next((name for name in given if name.endswith(".jsonnet")), None)
    ):
        raise ComponentError(f"{code}: Jsonnet is not supported; commit the YAML that it gives")
    if order.like_argocd:
        given = {name: given[name] for name in given if not files.contains(given[name], _SKIP)}
    values = {values_files.path_of(folder, file) for file in order.values_files if not file.git}
    components = _overlay(order).components
    return [
        name
        for name in manifests_in(given, folder)
        if name not in values and name not in components
    ]


def _read_plain(
    given: Files, names: list[str], folder: str, runner: Runner, notes: Notes, load: build.Load
) -> list[Rendered]:
    notes.used.update(names)
    if sum(files.size_of(given.get(name, b"")) for name in names) > runner.max_output:
        raise too_much_output(
            f"the YAML in {posixpath.join(folder, '') or 'the artifact'}", runner.max_output
        )

    def objects_of(name: str) -> list[Rendered]:
        if name not in given:
            return build.build(given, name, runner, notes, load)
        return read_objects(notes.noting_variables(text_of(files.read(given[name]), name)), name)

    return [
        rendered
        for name in names
        for rendered in objects_of(name)
        if annotations_of(rendered.body).get(_LOCAL_CONFIG, "false") == "false"  # as kustomize does
    ]


def _overlay(order: Order) -> Kustomize:
    """Return spec.kustomize, with its components as paths from the artifact's root."""
    paths = []
    for given in order.kustomize.components:
        if "://" in given or (path := files.inside(order.folder, given)) is None:
            raise ComponentError(
                f"spec.kustomize.components: {given!r} is remote or outside the artifact"
            )
        paths.append(path)
    return msgspec.structs.replace(order.kustomize, components=tuple(paths))


def _overlaid(
    objects: list[Rendered],
    order: Order,
    runner: Runner,
    notes: Notes,
    given: Files,
    load: build.Load,
) -> list[Rendered]:
    objects = other_tools.with_hooks_named(objects)
    if not order.kustomize.needs_build:
        return objects
    overlay = _overlay(order)
    return _rebuilt(
        objects, notes, lambda all_: build.overlaid(all_, overlay, runner, notes, given, load)
    )


def _with_metadata(objects: list[Rendered], overlay: Kustomize) -> list[Rendered]:
    """Add the labels and annotations. kustomize would put the latter on Pod templates too."""
    for field, added in (("labels", overlay.labels), ("annotations", overlay.annotations)):
        for metadata in (rendered.body["metadata"] for rendered in objects if added):
            metadata[field] = (metadata.get(field) or {}) | added
    return objects


def _rebuilt(
    objects: list[Rendered], notes: Notes, rebuild: Callable[[list[Rendered]], list[Rendered]]
) -> list[Rendered]:
    """Pass objects through kustomize once more."""
    for rendered in objects:
        notes.hidden.add_object(rendered.body)  # kustomize's errors quote whole objects
    # kustomize takes each name once. A delete or rollback hook that shares one stays as it is.
    by_id: dict[Id, list[Rendered]] = {}
    for rendered in sorted(objects, key=hooks.is_only_for_later):
        by_id.setdefault(id_of(rendered.body), []).append(rendered)
    shared = [
        rendered
        for same in by_id.values()
        for rendered in same[1:]
        if hooks.is_only_for_later(rendered)
    ]
    patched = [rendered for rendered in objects if not any(rendered is hook for hook in shared)]
    return [*rebuild(patched), *shared]
