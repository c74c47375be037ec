"""Rendering a chart with the real `helm template`."""

import posixpath
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from holdfast_common.kube import codec
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.revision import Rendered, is_from_crds
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.gotemplate import schemas
from holdfast_component_reconciler.render.gotemplate.engine import Answer, Call, Engine
from holdfast_component_reconciler.render.gotemplate.literals import go_string
from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect, rewrite
from holdfast_component_reconciler.render.helm import capabilities, hooks
from holdfast_component_reconciler.render.helm.stand_ins import StandIns
from holdfast_component_reconciler.render.notes import Notes
from holdfast_component_reconciler.render.runner import Runner
from holdfast_component_reconciler.render.yaml.documents import read_objects, text_of
from holdfast_component_reconciler.workers.process import doing

#: All of a chart that helm reads by itself.
OWN_FILES = (
    *("Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock", ".helmignore"),
    *("values.yaml", "values.schema.json", "templates", "crds", "charts"),
)
_FILES = ["Files".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
_SUBCHARTS = r"(?:charts/[^/]+/)*"
_PACKED = re.compile(rf"({_SUBCHARTS}charts/[^/_.][^/]*)\.tgz")
_TEMPLATE = re.compile(rf"{_SUBCHARTS}templates/.+")
_SETTINGS = re.compile(rf"{_SUBCHARTS}((Chart|values)\.yaml|crds/.+\.(ya?ml|json))")
_SCHEMA = re.compile(rf"{_SUBCHARTS}values\.schema\.json")
_SKIPPED_HOOK = re.compile(r'skipping unknown hook(?:: |s" hookTypes=)"?(.*?)"?$', re.M)
_HELM_TAKES = re.compile(r"[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?")
_DEEPEST_PACKING = 8
_FIRST_TEMPLATE = "z/holdfast-first.yaml"


@dataclass(frozen=True)
class Release:
    """What a chart sees as `.Release`."""

    name: str
    namespace: str
    revision: int
    install: bool
    service: str = OPERATOR


def unpack_subcharts(chart: Files, scratch: Path, unpack: Callable[[Path, Path], object]) -> Files:
    """Replace each packed subchart with its files.

    helm would unpack them itself, but without a limit, and without rewriting their templates.
    """
    chart = dict(chart)
    for _ in range(_DEEPEST_PACKING):
        packed = [match for match in map(_PACKED.fullmatch, chart) if match]
        if not packed:
            return chart
        for match in packed:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            files.write_files({"packed": chart.pop(match[0])}, folder)
            (folder / "files").mkdir()
            try:
                unpack(folder / "packed", folder / "files")
            except ComponentError as error:
                raise ComponentError(f"{match[0]}: {error}") from None
            for name, content in files.list_files(folder / "files", "").items():
                if "/" in name:
                    chart[f"{match[1]}/{name.partition('/')[2]}"] = content
    raise ComponentError(f"subcharts are packed more than {_DEEPEST_PACKING} deep")


def may_read_any_file(chart: Files, values: Json) -> bool:
    """Tell whether a template may use `.Files`, and so see more than OWN_FILES."""
    texts = (
        value
        for name, value in chart.items()
        if _TEMPLATE.fullmatch(name) or name.endswith("values.yaml")
    )
    return any(files.contains(text, *_FILES) for text in (codec.encode(values), *texts))


def render_chart(
    chart: Files,
    folder: str,
    values: Json,
    release: Release,
    runner: Runner,
    answer: Answer,
    foreseen: list[Call],
    notes: Notes,
) -> list[Rendered]:
    """Render a chart into objects.

    Its paths are relative to `folder`, its place in the artifact.
    """

    def file_of(name: str) -> str | None:
        path = name.partition("/")[2]
        return (
            None
            if "/_holdfast" in name or path.endswith(_FIRST_TEMPLATE)
            else posixpath.join(folder, path)
        )

    doing("preparing the chart")
    lacking = StandIns(chart)
    dialect = Dialect(chart=True, checks_files=bool(lacking))
    chart, words = _prepare(chart | lacking.files, folder, release, notes, dialect)
    lacking.refuse_folders_named_in(words)
    values_text = codec.encode(values).decode()
    files.write_files({"values.json": values_text.encode()}, runner.folder)
    words += f" {values_text}"
    runner.templates.append(words)
    asked = capabilities.asked_apis(words)
    flags = _capabilities(words, asked, answer)
    arguments = [
        f"--namespace={release.namespace}",
        f"--values={runner.folder / 'values.json'}",
        "--include-crds",
        *(["--is-upgrade"] if not release.install else []),
        release.name if _HELM_TAKES.fullmatch(release.name) else "release",  # see _prepare
    ]
    engine = Engine(runner, dialect, answer, file_of)
    engine.foresee(foreseen)

    def run(flags: list[str]) -> list[Rendered]:
        try:
            output = engine.run(chart | _api_count(flags), "chart", [*flags, *arguments])
        except ComponentError as error:
            lacking.refuse_marks_in(str(error))
            raise
        lacking.refuse_marks_in(output)
        notes.warnings += (
            f"an object is left out, as helm does, since its helm.sh/hook {hook!r} is unknown"
            for hook in _SKIPPED_HOOK.findall(runner.log)
            if hook != "test-failure"  # a test hook of Helm 2
        )
        doing("reading helm's output")
        return _objects_in(notes.noting_variables(output), folder, release)

    objects = run(flags)
    # `helm install` creates crds/ before it renders. Our own CRDs never cause a later render.
    crds = (rendered.body for rendered in objects if is_from_crds(rendered.origin))
    shipped = capabilities.among(
        (api for crd in crds for api in capabilities.served_by(crd)), asked
    )
    missing = sorted({f"--api-versions={api}" for api in shipped}.difference(flags))
    return run([*flags, *missing]) if missing else objects


def _api_count(flags: list[str]) -> Files:
    """Build the helper that counts our APIs.

    helm appends them to a list of its own, which rewriting.py cuts off by this number.
    """
    count = sum(flag.startswith("--api-versions=") for flag in flags)
    if not any(flag.startswith("--kube-version=") for flag in flags):
        count = 1 << 30  # without a cluster, helm's list is all that there is
    define = f'{{{{define "holdfast.apiCount"}}}}{count}{{{{end}}}}'
    return {"templates/_holdfast.apis.tpl": define.encode()}


def _objects_in(output: str, folder: str, release: Release) -> list[Rendered]:
    found, parts = [], re.split(r"(?m)^---\n# Source: (.*)\n", output)
    for source, text in zip(parts[1::2], parts[2::2], strict=True):
        name = f"the output of {posixpath.join(folder, source.partition('/')[2])}"
        found += read_objects(text, name)
    return hooks.translate(found, install=release.install, namespace=release.namespace)


def _prepare(
    chart: Files, folder: str, release: Release, notes: Notes, dialect: Dialect
) -> tuple[Files, str]:
    """Return the chart as helm gets it, and all the text in it that may ask about the cluster."""
    prepared, words = dict(chart), []
    for path, content in chart.items():
        if _TEMPLATE.fullmatch(path) or _SETTINGS.fullmatch(path):
            if posixpath.basename(path).startswith("."):  # such as .DS_Store
                del prepared[path]
                continue
            text = text_of(files.read(content), posixpath.join(folder, path))
            words += [] if "crds/" in path else [text]
            if _TEMPLATE.fullmatch(path):
                text = rewrite(text, dialect).text
            prepared[path] = text.encode()
        elif _SCHEMA.fullmatch(path):
            name = posixpath.join(folder, path)
            prepared[path] = schemas.self_contained(content, name, notes)
        elif files.contains(content, b".Capabilities"):  # a file for `tpl`
            words.append(files.read(content).decode(errors="replace"))
    facts = {
        "Name": go_string(release.name),
        "Service": go_string(release.service),
        "Revision": release.revision,
    }
    setters = (f'{{{{ $_ := set .Release "{name}" {value} }}}}' for name, value in facts.items())
    # helm runs the most deeply nested template first, and all share one .Release.
    depth = max((path.count("/") for path in chart if _TEMPLATE.fullmatch(path)), default=1)
    prepared[f"templates/{'z/' * (depth - 1)}{_FIRST_TEMPLATE}"] = "".join(setters).encode()
    return prepared, "\n".join(words)


def _capabilities(words: str, asked: list[str], answer: Answer) -> list[str]:
    if "Capabilities" not in words and "kubeVersion" not in words:
        return []
    known = answer(["capabilities", asked, "KubeVersion" in words])
    if not isinstance(known, dict):  # a preview without a cluster
        return []
    for api_version in known["failed"]:
        if api_version.partition("/")[0] in words:
            raise ComponentError(f"the chart may ask for {api_version}, whose discovery fails")
    return [
        f"--kube-version={known['version']}",
        *(f"--api-versions={api}" for api in known["apis"]),
    ]
