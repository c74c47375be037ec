"""Having a worker render an artifact, and answering what it asks about clusters and charts."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from holdfast_common.concurrency import in_thread
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.revision import FilesRead, Rendered
from holdfast_component_reconciler.api.spec import LIKE_FLUX, Component
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files, job
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.helm.chart import Release
from holdfast_component_reconciler.render.helm.dependencies import Dependency
from holdfast_component_reconciler.render.kustomize.build import NAMES
from holdfast_component_reconciler.workers.channel import OUR_ERRORS
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workspace import Workspace

#: Gives a function that unpacks archives into folders, all within one budget.
NewUnpacker = Callable[[], Callable[[Path, Path], object]]

#: Gives what a chart sees as `.Release`. It is called for charts only.
ReleaseOf = Callable[[], Awaitable[Release]]

#: Gives the folder that a chart was unpacked into, for as long as the block lasts.
FetchChart = Callable[[Dependency], contextlib.AbstractAsyncContextManager[Path]]


@dataclass(frozen=True, repr=False)
class Render:
    """The objects of one render, and what was learned while making them."""

    objects: tuple[Rendered, ...]
    #: The values from Secrets and encrypted files that may be in the objects.
    secrets: frozenset[str]
    #: Templates ran, so another render may give other random values.
    templated: bool
    #: What the user should know about these objects. Secret values are masked.
    warnings: tuple[str, ...] = ()
    #: A chart's name and version.
    chart: tuple[str, str] | None = None
    # The files that were read. Only git, helm and oci sources record them.
    read: FilesRead | None = None
    # The names of the Secrets with a generated value, as in `Content`.
    generated: tuple[str, ...] = ()
    #: It has random values or install hooks, so it matters whether its objects exist already.
    depends_on_the_past: bool = False
    #: The values with those of spec.valuesFiles, or None without such files.
    values: Json | None = None


@dataclass(frozen=True)
class Renderer:
    """Renders artifacts in worker processes."""

    workspace: Workspace
    workers: Workers
    unpacker: NewUnpacker

    async def render(
        self,
        root: Path,
        references: References,
        functions: TemplateFunctions,
        release: ReleaseOf,
        fetch_chart: FetchChart | None = None,
    ) -> Render:
        """Render the artifact at `root`. With `fetch_chart`, a chart's dependencies are fetched."""
        spec, looked_up = functions.component.spec, functions.redactor
        folder = files.folder_at(root, spec.path)
        of_chart = await release() if _is_chart(root / folder, functions.component) else None
        async with self.workspace.scratch() as scratch, contextlib.AsyncExitStack() as charts:
            order = job.Order(
                root,
                folder,
                references,
                spec.runs_templates,
                spec.post_build,
                of_chart,
                [call for call, _ in functions.asked],
                scratch,
                self.workers.limits.max_output,
                self.unpacker(),
                completes_chart=bool(fetch_chart),
                is_packaged=folder != files.inside("", spec.path.lstrip("/") or ".")
                and not (fetch_chart or spec.source_ref.blueprint),
                notes_files=bool(spec.source_ref.remotes or references.remote_files),
                values_files=spec.values_files,
                kustomize=spec.kustomize,
                like=functions.component.rendered_like,
                namespace=functions.component.target_namespace,
            )
            with looked_up.masking():
                answer = _Answers(functions, fetch_chart, charts).answer
                output = await self.workers.run("the render", job.render, order, answer=answer)
        # What was looked up may be from another namespace, so only what was used is passed on.
        secrets = output.secrets
        if looked_up.secrets:
            secrets |= await in_thread(looked_up.found_in, output.objects.decode())
        return Render(
            msgspec.json.decode(output.objects, type=tuple[Rendered, ...]),
            frozenset(secrets),
            output.templated,
            tuple(dict.fromkeys(map(looked_up, output.warnings))),
            output.chart,
            output.read,
            output.generated,
            output.depends_on_the_past,
            output.values,
        )

    async def has_same_files(self, root: Path, path: str, read: FilesRead) -> bool:
        """Tell whether the files that an earlier render read are the same in this artifact.

        `path` is spec.path, which means a chart's folder only while nothing is beside that.
        """
        if files.folder_at(root, path) != read.folder:
            return False
        comparing = "comparing the artifact's files"
        return (
            await self.workers.run(comparing, files.digest_of_files, root, read.paths)
            == read.digest
        )


def _is_chart(folder: Path, component: Component) -> bool:
    """Tell a chart by its file, unless the Component was imported as a kustomization."""
    spec, like = component.spec, component.rendered_like
    kustomizes = (
        spec.templating == "Disabled" if like == LIKE_FLUX else like and spec.kustomize.needs_build
    )
    is_both = kustomizes and any((folder / name).is_file() for name in NAMES)
    return (folder / "Chart.yaml").is_file() and not is_both


class _Answers:
    """Answers a worker's questions. It keeps failures too, so a restarted job never waits twice."""

    def __init__(
        self,
        functions: TemplateFunctions,
        fetch_chart: FetchChart | None,
        charts: contextlib.AsyncExitStack,
    ) -> None:
        self._functions = functions
        self._fetch_chart = fetch_chart
        self._charts = charts
        self._known: dict[str, object] = {}

    async def answer(self, topic: str, call: Any) -> object:
        if (question := repr((topic, call))) not in self._known:
            try:
                self._known[question] = await self._ask(topic, call)
            except OUR_ERRORS as error:
                self._known[question] = error
            except (ValueError, LookupError, TypeError) as error:  # from a template's arguments
                self._known[question] = ComponentError(str(error))
        if isinstance(known := self._known[question], Exception):
            raise known
        return known

    def _ask(self, topic: str, call: Any) -> Awaitable[object]:
        if topic == "chart" and self._fetch_chart:
            return self._charts.enter_async_context(self._fetch_chart(call))
        functions = self._functions
        return functions.schema_of(*call) if topic == "schema" else functions.answer(call)
