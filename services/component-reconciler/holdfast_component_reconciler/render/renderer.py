"""One render from start to end, and the cache of finished ones."""

import contextlib
import os
import posixpath
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from holdfast_common import KubeError
from holdfast_common.concurrency import in_thread
from holdfast_common.kube.objects import annotations_of
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.render import files, helm, kustomize
from holdfast_component_reconciler.render.documents import Rendered, read_objects, text_of
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.functions import Questions
from holdfast_component_reconciler.render.gotemplate.engine import Call
from holdfast_component_reconciler.render.layout import Layout, manifests_in
from holdfast_component_reconciler.render.programs import Programs, Runner, too_much_output
from holdfast_component_reconciler.render.sops import Decryptor
from holdfast_component_reconciler.render.substitution import substitute
from holdfast_component_reconciler.stages.references import References

Fetch = Callable[[], contextlib.AbstractAsyncContextManager[Path]]

_LOCAL_CONFIG = "config.kubernetes.io/local-config"
_SMALL = 1 << 18  # decoding more than this is worth a thread
_DECODER = msgspec.json.Decoder(list[Rendered])


@dataclass(frozen=True)
class _Finished:
    inputs: tuple[str, int]
    calls: list[Call]
    answers: str
    objects: bytes
    secrets: frozenset[str]


class Renderer:
    """Keeps each Component's last render. None is ever shared, since identities differ."""

    def __init__(
        self, config: ComponentReconcilerConfiguration, workspace: Workspace, programs: Programs
    ) -> None:
        self.on_render: list[Callable[[str], None]] = []
        self._config = config
        self._workspace = workspace
        self._programs = programs
        self._finished: OrderedDict[str, _Finished] = OrderedDict()
        self._size = 0

    def forget(self, uid: str) -> None:
        if old := self._finished.pop(uid, None):
            self._size -= len(old.objects)

    async def render(
        self, questions: Questions, references: References, fetch: Fetch
    ) -> list[Rendered]:
        uid = questions.component.uid
        inputs = questions.status["processingDigest"], questions.status["revision"]
        last = self._finished.get(uid)
        if last and last.inputs == inputs and await _still_holds(last, questions):
            questions.redactor.secrets |= last.secrets
            self._keep(uid, last, "cached")
            if len(last.objects) < _SMALL:
                return _DECODER.decode(last.objects)
            return await in_thread(_DECODER.decode, last.objects)
        foreseen = last.calls if last and last.inputs == inputs else []
        async with fetch() as root, self._workspace.scratch() as scratch:
            runner = Runner(self._programs, scratch)
            objects = await self._build(root, questions, references, runner, foreseen)
            objects = await _post_build(objects, questions, references, runner)
        encoded = msgspec.json.encode(objects)
        if len(encoded) > runner.limits.max_output:
            raise too_much_output("the render", runner.limits)
        calls = [call for call, _ in questions.asked]
        answers = digest_of([answer for _, answer in questions.asked])
        secrets = frozenset(questions.redactor.secrets)
        self._keep(uid, _Finished(inputs, calls, answers, encoded, secrets), "rendered")
        return objects

    def _keep(self, uid: str, finished: _Finished, result: str) -> None:
        self.forget(uid)
        self._finished[uid] = finished
        self._size += len(finished.objects)
        while self._size > self._config.rendering.cache_size:
            self.forget(next(iter(self._finished)))
        for listener in self.on_render:
            listener(result)

    async def _build(
        self,
        root: Path,
        questions: Questions,
        references: References,
        runner: Runner,
        foreseen: list[Call],
    ) -> list[Rendered]:
        component = questions.component
        folder = files.inside("", component.spec.path.lstrip("/") or ".")
        if folder is None or not os.path.isdir(root / folder):  # noqa: ASYNC240, PTH112
            raise ComponentError(
                f"spec.path: {component.spec.path!r} is not a folder of the artifact"
            )
        keys = references.decryption_keys
        decrypt = None if keys is None else Decryptor(keys, runner, questions.redactor).decrypted
        if (root / folder / "Chart.yaml").is_file():
            chart = await in_thread(self._read_chart, root, folder, runner)
            release = helm.Release(
                component.release_name, component.target_namespace, questions.status["revision"]
            )
            chart = await decrypt(chart) if decrypt else chart
            return await helm.render_chart(
                chart, folder, references.values, release, runner, questions.answer, foreseen
            )
        layout = Layout(root, runner, questions.answer, foreseen)
        expanded = await layout.expand(folder, references.values, decrypt)
        if kustomize.kustomization_in(expanded, folder):
            return await kustomize.build(expanded, folder, runner)
        return await in_thread(_read_plain, expanded, folder, runner)

    def _read_chart(self, root: Path, folder: str, runner: Runner) -> Files:
        listed = files.list_files(root, folder)
        chart = {files.relative_to(name, folder): content for name, content in listed.items()}
        return helm.unpack_subcharts(chart, runner.folder, self._config.artifacts)


async def _still_holds(last: _Finished, questions: Questions) -> bool:
    """Asks again as the Component's identity, which may have lost its rights since."""
    try:
        return digest_of([await questions.answer(call) for call in last.calls]) == last.answers
    except (ComponentError, KubeError):
        return False  # a new render says where the call is


def _read_plain(given: Files, folder: str, runner: Runner) -> list[Rendered]:
    names = manifests_in(given, folder)
    if sum(files.size_of(given[name]) for name in names) > runner.limits.max_output:
        raise too_much_output(
            f"the YAML in {posixpath.join(folder, '') or 'the artifact'}", runner.limits
        )
    return [
        each
        for name in names
        for each in read_objects(text_of(files.read(given[name]), name), name)
        if annotations_of(each.body).get(_LOCAL_CONFIG, "false") == "false"  # as kustomize does
    ]


async def _post_build(
    objects: list[Rendered], questions: Questions, references: References, runner: Runner
) -> list[Rendered]:
    post_build, given = questions.component.spec.post_build, objects
    if variables := references.variables:
        objects = await in_thread(
            lambda: [e for each in given for e in substitute(each, variables)]
        )
    if objects and (post_build.patches or post_build.images):
        for each in objects:
            if each.body["kind"] == "Secret":
                questions.redactor.add([each.body.get("data"), each.body.get("stringData")])
        objects = await kustomize.patch(objects, post_build, runner)
    return objects
