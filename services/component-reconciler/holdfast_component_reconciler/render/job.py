"""One render from start to end, as a worker process runs it."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.inventory import Id, id_of
from holdfast_component_reconciler.api.revision import FilesRead, Rendered
from holdfast_component_reconciler.api.spec import PostBuild
from holdfast_component_reconciler.errors import ComponentError, too_much_output
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render import files, generated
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
from holdfast_component_reconciler.workers.process import ask, doing

_LOCAL_CONFIG = "config.kubernetes.io/local-config"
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


def render(order: Order) -> Output:
    references, runner = order.references, Runner(order.scratch, order.max_output)
    secrets, notes = Redactor(references.secrets), Notes()
    tree = Tree(order.root)
    keys = references.decryption_keys
    decryptor = None if keys is None else Decryptor(keys, runner, secrets)
    notes.hidden.add(keys)
    with secrets.masking(), notes.hidden.masking():
        if order.release:
            objects = _render_chart(order, tree, order.release, runner, decryptor, notes)
        else:
            objects = _render_folder(order, tree, runner, decryptor, notes)
        if references.variables or order.post_build.substitute_from:
            doing("postBuild's substitution")
            objects = substitute(objects, references.variables, notes)
        doing("the render")
        objects = _patched(objects, order.post_build, runner, notes.hidden)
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
        FilesRead(order.folder, paths, files.digest_of_files(order.root, paths))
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
        objects = build.build(expanded, folder, runner, notes, layout.load)
    else:
        objects = _read_plain(expanded, folder, runner, notes, layout.load)
    notes.warnings += layout.check_values(notes.used)
    return objects


def _read_plain(
    given: Files, folder: str, runner: Runner, notes: Notes, load: build.Load
) -> list[Rendered]:
    names = manifests_in(given, folder)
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


def _patched(
    objects: list[Rendered], post_build: PostBuild, runner: Runner, hidden: Redactor
) -> list[Rendered]:
    if not objects or not (post_build.patches or post_build.images):
        return objects
    for rendered in objects:
        hidden.add_object(rendered.body)  # kustomize's errors quote whole objects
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
    return [*build.patch(patched, post_build, runner), *shared]
