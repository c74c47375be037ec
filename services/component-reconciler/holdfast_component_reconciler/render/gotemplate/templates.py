"""Running a source's files as Go templates, wrapped in a chart because helm has the engine."""

import base64
import re

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.files import Files, relative_to
from holdfast_component_reconciler.render.gotemplate.engine import Answer, Call, Engine
from holdfast_component_reconciler.render.gotemplate.literals import go_string, go_value
from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect, rewrite
from holdfast_component_reconciler.render.runner import Runner
from holdfast_component_reconciler.workers.process import doing

_CHART = b"{apiVersion: v2, name: source, version: 0.0.0}"
_IN_OUTPUTS = re.compile(r"^helm: execution error at \(source/templates/outputs.yaml:(\d+):\d+\)")
_FIRST_OUTPUT_LINE = 3


def run_templates(
    templates: dict[str, str],
    folder: str,
    values: Json,
    dialect: Dialect,
    runner: Runner,
    answer: Answer,
    foreseen: list[Call],
    *,
    only_first: bool = False,
) -> dict[str, bytes]:
    """Run the templates and return each one's output. They may include each other by path."""
    paths = list(templates)
    wanted = paths[:1] if only_first else paths

    def file_of(name: str) -> str | None:
        match = re.fullmatch(r"source/templates/_(\d+)\.tpl", name)
        return paths[int(match[1])] if match and int(match[1]) < len(paths) else None

    def file_at_line(match: re.Match[str]) -> str:
        return paths[int(match[1]) - _FIRST_OUTPUT_LINE]

    doing("preparing the templates")
    runner.templates += templates.values()
    chart, calls = _wrap(templates, len(wanted), folder, values, dialect)
    engine = Engine(runner, dialect, answer, file_of)
    engine.foresee([*calls, *foreseen])
    try:
        output = engine.run(chart, f"templates/{folder}/.chart", ["source"])
    except ComponentError as error:
        raise ComponentError(_IN_OUTPUTS.sub(file_at_line, str(error))) from None
    encoded = dict(re.findall(r'^  file(\d+): "(.*)"$', output, re.MULTILINE))
    return {path: base64.b64decode(encoded[str(at)]) for at, path in enumerate(wanted)}


def _wrap(
    templates: dict[str, str], wanted: int, folder: str, values: Json, dialect: Dialect
) -> tuple[Files, list[Call]]:
    chart: Files = {"Chart.yaml": _CHART}
    calls: list[Call] = []
    aliases, outputs = [], [f"{{{{- $values := {go_value(values)} }}}}", "files:"]
    for at, (path, text) in enumerate(templates.items()):
        rewritten = rewrite(text, dialect, f"source/templates/_{at}.tpl")
        calls += rewritten.calls
        chart[f"templates/_{at}.tpl"] = rewritten.text.encode()
        name = f'"source/templates/_{at}.tpl"'
        alias = go_string(relative_to(path, folder))
        aliases.append(f"{{{{define {alias}}}}}{{{{include {name} .}}}}{{{{end}}}}")
        if at < wanted:
            outputs.append(f'  file{at}: "{{{{include {name} $values | b64enc}}}}"')
    chart["templates/_aliases.tpl"] = "".join(aliases).encode()
    chart["templates/outputs.yaml"] = "\n".join(outputs).encode()
    return chart, calls
