"""One render from start to end."""

import os
import posixpath
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from holdfast_common.concurrency import in_thread
from holdfast_common.kube.objects import annotations_of
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import PostBuild
from holdfast_component_reconciler.render import ciphertext, files, helm, helmignore, kustomize
from holdfast_component_reconciler.render.documents import read_objects, text_of
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.layout import Layout, manifests_in
from holdfast_component_reconciler.render.notes import Notes
from holdfast_component_reconciler.render.programs import Programs, Runner, too_much_output
from holdfast_component_reconciler.render.sops import Decryptor
from holdfast_component_reconciler.render.substitution import substitute

#: Gives a function that unpacks archives into folders, all within one budget.
NewUnpacker = Callable[[], Callable[[Path, Path], None]]

#: Gives what a chart sees as `.Release`. It is called for charts only.
ReleaseOf = Callable[[Files], Awaitable[helm.Release]]

_LOCAL_CONFIG = "config.kubernetes.io/local-config"


@dataclass(frozen=True, repr=False)
class Render:
    objects: tuple[Rendered, ...]
    #: The values from Secrets and encrypted files that may be in the objects.
    secrets: frozenset[str]
    #: Templates ran, so another render may give other random values.
    templated: bool
    #: What the user should know about these objects. Secret values are masked.
    warnings: tuple[str, ...] = ()


class Renderer:
    def __init__(self, workspace: Workspace, programs: Programs, unpacker: NewUnpacker) -> None:
        self._workspace = workspace
        self._programs = programs
        self._unpacker = unpacker

    async def render(
        self,
        root: Path,
        references: References,
        functions: TemplateFunctions,
        release: ReleaseOf,
    ) -> Render:
        """`root` holds the artifact's files."""
        secrets, hidden, notes = Redactor(references.secrets), Redactor(), Notes()
        hidden.add(references.decryption_keys)
        with secrets.masking(), hidden.masking(), functions.redactor.masking():
            async with self._workspace.scratch() as scratch:
                runner = Runner(self._programs, scratch)
                keys = references.decryption_keys
                decryptor = None if keys is None else Decryptor(keys, runner, secrets)
                objects = await self._build(
                    root, references, functions, release, runner, decryptor, notes
                )
                if references.variables:
                    objects = await substitute(objects, references.variables, functions, notes)
                post_build = functions.component.spec.post_build
                objects = await _patched(objects, post_build, runner, hidden)
                await ciphertext.clear(objects, decryptor)
                values = *notes.values, msgspec.json.encode(references.values)
                await in_thread(ciphertext.refuse_in_values, values, objects)
        encoded = msgspec.json.encode(objects)
        if len(encoded) > runner.limits.max_output:
            raise too_much_output("the render", runner.limits)
        # What was looked up may be from another namespace, so only what was used is passed on.
        if functions.redactor.secrets:
            secrets.secrets |= await in_thread(functions.redactor.found_in, encoded.decode())
        warnings = tuple(dict.fromkeys(secrets(functions.redactor(e)) for e in notes.warnings))
        return Render(tuple(objects), frozenset(secrets.secrets), "helm" in runner.ran, warnings)

    async def _build(
        self,
        root: Path,
        references: References,
        functions: TemplateFunctions,
        release: ReleaseOf,
        runner: Runner,
        decryptor: Decryptor | None,
        notes: Notes,
    ) -> list[Rendered]:
        component, answer = functions.component, functions.answer
        folder = _folder_at(root, component.spec.path)
        foreseen = [call for call, _ in functions.asked]  # from an earlier render of these inputs
        if (root / folder / "Chart.yaml").is_file():
            chart = await in_thread(self._read_chart, root, folder, runner)
            chart = await decryptor.decrypted(chart) if decryptor else chart
            notes.values += (files.read(v) for k, v in chart.items() if k == "values.yaml")
            return await helm.render_chart(
                chart,
                folder,
                references.values,
                await release(chart),
                runner,
                answer,
                foreseen,
                notes,
            )
        templating = component.spec.templating == "Enabled"
        if references.values and not templating:
            notes.warnings.append("the values are not used, since spec.templating is Disabled")
        layout = Layout(root, runner, answer, foreseen, decryptor, templating=templating)
        expanded = await layout.expand(folder, references.values)
        if kustomize.kustomization_in(expanded, folder):
            objects = await kustomize.build(expanded, folder, runner, notes, layout.load)
        else:
            objects = await in_thread(_read_plain, expanded, folder, runner, notes)
        notes.warnings += layout.warnings(notes.used)
        return objects

    def _read_chart(self, root: Path, folder: str, runner: Runner) -> Files:
        listed = files.list_files(root, folder)
        chart = {files.relative_to(name, folder): content for name, content in listed.items()}
        return helm.unpack_subcharts(
            helmignore.without_ignored(chart), runner.folder, self._unpacker()
        )


def _folder_at(root: Path, path: str) -> str:
    folder = files.inside("", path.lstrip("/") or ".")
    if folder is None or not os.path.isdir(root / folder):  # noqa: PTH112
        raise ComponentError(f"spec.path: {path!r} is not a folder of the artifact")
    if not folder:
        # A packaged chart is one folder. Some tar programs add files that begin with ._
        entries = [each for each in root.iterdir() if not each.name.startswith(("._", ".git"))]
        if len(entries) == 1 and (entries[0] / "Chart.yaml").is_file():
            return entries[0].name
    return folder


def _read_plain(given: Files, folder: str, runner: Runner, notes: Notes) -> list[Rendered]:
    names = manifests_in(given, folder)
    notes.used.update(names)
    if sum(files.size_of(given[name]) for name in names) > runner.limits.max_output:
        raise too_much_output(
            f"the YAML in {posixpath.join(folder, '') or 'the artifact'}", runner.limits
        )
    return [
        each
        for name in names
        for each in read_objects(notes.noting(text_of(files.read(given[name]), name)), name)
        if annotations_of(each.body).get(_LOCAL_CONFIG, "false") == "false"  # as kustomize does
    ]


async def _patched(
    objects: list[Rendered], post_build: PostBuild, runner: Runner, hidden: Redactor
) -> list[Rendered]:
    if not objects or not (post_build.patches or post_build.images):
        return objects
    for each in objects:
        hidden.add_object(each.body)  # kustomize's errors quote whole objects
    return await kustomize.patch(objects, post_build, runner)
