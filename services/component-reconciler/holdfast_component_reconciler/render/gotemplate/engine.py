"""Running `helm template`, and answering the questions that its templates ask on the way.

A call that helm cannot answer ends the run with an error that holds the question. The answer is
added to the chart as data, and helm runs again. helm itself gets no credentials and no network.
"""

import base64
import contextlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from holdfast_common import KubeError
from holdfast_component_reconciler.api.digests import GO_ESCAPES
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.gotemplate.literals import go_string, toml_value
from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect, rewrite
from holdfast_component_reconciler.render.gotemplate.schemas import without_values
from holdfast_component_reconciler.render.runner import ProgramFailed, Runner

Call = Sequence[Any]
#: Bytes reach the template as a string, and all else with its own type.
Answer = Callable[[Call], object]

MOST_RUNS = 100
#: The first with fromToml, through which answers reach the templates.
_OLDEST_HELM = 3, 17
_FUNCTIONS = resources.files(__package__).joinpath("functions.tpl").read_bytes()
_QUESTION = re.compile(r'no template "holdfast\.answer:([\w+/=]+)"')
_PLACE = re.compile(r"(?<![^\s(\"])([^\s(\"]*templates/[^\s:\"]+):(\d+)(?::\d+)?")
_IN_DECRYPTED = "a template action fails here; the file is encrypted, so the cause is not quoted"


class Engine:
    """Runs helm on a chart, again and again until its templates' questions are all answered."""

    def __init__(
        self, runner: Runner, dialect: Dialect, answer: Answer, file_of: Callable[[str], str | None]
    ) -> None:
        """Set up the engine.

        `file_of` maps a template's name in helm's errors to the user's file.
        """
        self._runner = runner
        self._dialect = dialect
        self._answer = answer
        self._file_of = file_of
        self._answers: dict[str, bytes] = {}

    def foresee(self, calls: Iterable[Call]) -> None:
        """Answer calls ahead of time, which saves a run of helm for each.

        A call that fails here may never be made, so its failure is no error yet.
        """
        for call in calls:
            text = json.dumps(call, separators=(",", ":"), ensure_ascii=False)
            question = base64.b64encode(text.translate(GO_ESCAPES).encode()).decode()
            if question not in self._answers:
                with contextlib.suppress(ComponentError, KubeError):
                    self._learn(question, call)

    def run(self, chart: Files, folder: str, arguments: Sequence[str]) -> str:
        root = self._runner.folder / folder
        for run in range(MOST_RUNS):
            self._write({} if run else chart, root)
            try:
                output = self._runner.run("helm", ["template", *arguments, str(root)])
                for name in chart:  # helm would render what is left of a chart without a word
                    (root / name).stat()
                return output.decode(errors="replace")
            except ProgramFailed as error:
                complaint = error.complaint.replace(f"{root}/", "")
            asked = _QUESTION.search(complaint)
            if not asked or asked[1] in self._answers:
                self._refuse_old_helm()
                raise ComponentError(self._explain(without_values(complaint)))
            call = None
            try:
                call = json.loads(base64.b64decode(asked[1]))
                self._learn(asked[1], call)
            except (ComponentError, KubeError, ValueError, LookupError, TypeError) as error:
                function = call[0] if call and isinstance(call, list) else "a function"
                cause = str(error) if function == "fail" else f"{function}: {error}"
                raise ComponentError(self._placed(complaint, cause)) from None
        raise ComponentError(
            f"the templates make more than {MOST_RUNS} different lookups and reads"
        )

    def _refuse_old_helm(self) -> None:
        """Raise if helm is too old. Only a failed render checks, so a good one saves a process."""
        with contextlib.suppress(ProgramFailed):
            version = self._runner.run("helm", ["version", "--short"]).decode(errors="replace")
            found = re.search(r"v(\d+)\.(\d+)[.\d]*", version)
            if found and (int(found[1]), int(found[2])) < _OLDEST_HELM:
                needed = ".".join(map(str, _OLDEST_HELM))
                raise ComponentError(
                    f"helm {found[0]} is too old: {needed} or newer is needed; see rendering.helm"
                )

    def _learn(self, question: str, call: Call) -> None:
        if call[0] == "fail":
            raise ComponentError(" ".join(map(str, call[1:])))
        if call[0] == "tpl":
            rewritten = rewrite(call[1], self._dialect)
            self._answers[question] = rewritten.text.encode()
            return self.foresee(rewritten.calls)
        value = self._answer(call)
        if isinstance(value, bytes):
            self._answers[question] = value
        else:
            self._answers[question] = b"" if value is None else f"v={toml_value(value)}".encode()
        if call[0] == "listFiles" and isinstance(value, list):
            for name in value:
                if sum(map(len, self._answers.values())) < self._runner.max_output // 8:
                    self.foresee([["readFile", name]])
        return None

    def _write(self, chart: Files, root: Path) -> None:
        files.write_files(chart | self._helpers(), root)

    def _helpers(self) -> Files:
        def define(name: str, body: str) -> bytes:
            return f'{{{{define "holdfast.{name}"}}}}{body}{{{{end}}}}'.encode()

        pattern = f"{{{{{go_string(self._dialect.needs_rewriting)}}}}}"
        helpers: Files = {"templates/_holdfast.tpl": _FUNCTIONS + define("needsRewriting", pattern)}
        for at, (question, answer) in enumerate(self._answers.items()):  # helm limits a file's size
            encoded = base64.b64encode(answer).decode()
            helpers[f"templates/_holdfast.{at}.tpl"] = define(f"answer:{question}", encoded)
        return helpers

    def _placed(self, complaint: str, cause: str) -> str:
        """Prefix the cause with the innermost of the user's files that the error passed through."""
        places = [(self._file_of(name), line) for name, line in _PLACE.findall(complaint)]
        file, line = next(((file, line) for file, line in reversed(places) if file), ("", ""))
        if any(f"/{file}".endswith(f"/{path}") for path in self._runner.decrypted):
            cause = _IN_DECRYPTED
        return f"{file}:{line}: {cause}" if file else cause

    def _explain(self, complaint: str) -> str:
        complaint = complaint.partition("Use --debug flag")[0].partition("Error: ")[2] or complaint
        complaint = " ".join(complaint.split())
        if not self._placed(complaint, ""):
            return f"helm: {complaint}"
        cause = _PLACE.split(complaint)[-1].lstrip("): ")
        cause = re.sub(r'^executing ".*?" at <(.*?)>: ', lambda at: _step(at[1]), cause)
        return self._placed(complaint, cause)


def _step(node: str) -> str:
    return "" if "holdfast." in node or "$text" in node else f"at <{node}>: "
