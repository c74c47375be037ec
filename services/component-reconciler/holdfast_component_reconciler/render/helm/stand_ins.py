"""Noticing that a chart uses a file which its artifact lacks.

helm gives a template empty text for a missing file. So each gap becomes a file with a mark in it,
and the render fails where `.Files.Get` returns a mark or the output has one.
"""

import base64
import re

from holdfast_component_reconciler.gaps import Cause, Gap
from holdfast_component_reconciler.render.files import Files

#: `holdfast.present` in functions.tpl knows it too.
_MARK = "holdfast-gap-"
#: What helm reads by itself, in a chart or its subcharts.
_OWN = re.compile(
    r"(?:charts/[^/]+/)*(?:(?:templates|crds)(?:/.*)?|charts(?:/[^/]+)?"
    r"|(?:Chart|values|requirements)\.(?:yaml|lock|schema\.json))"
)


def without_own_gaps(chart: Files) -> Files:
    """Raise for a gap among the files that helm reads by itself, unless it was asked for."""
    own = {
        name: gap for name, gap in chart.items() if isinstance(gap, Gap) and _OWN.fullmatch(name)
    }
    for gap in own.values():
        if gap.cause is not Cause.IGNORED:
            raise gap.error()
    return {name: content for name, content in chart.items() if name not in own}


class StandIns:
    """The marks for one chart's gaps."""

    def __init__(self, chart: Files) -> None:
        self._gaps = {name: gap for name, gap in chart.items() if isinstance(gap, Gap)}
        self._marks = {name: f"{_MARK}{at}." for at, name in enumerate(self._gaps)}

    def __bool__(self) -> bool:
        return bool(self._gaps)

    @property
    def files(self) -> Files:
        return {name: mark.encode() for name, mark in self._marks.items()}

    def refuse_marks_in(self, text: str) -> None:
        """Raise if helm's output or error has a mark, as it is or in base64."""
        if _MARK not in text and _encoded(_MARK[:12]) not in text:
            return
        for name, mark in self._marks.items():
            if mark in text or _encoded(mark) in text:
                raise self._gaps[name].error()

    def refuse_folders_named_in(self, templates: str) -> None:
        """Raise if a template names a path in a missing folder, whose files have no marks."""
        for name, gap in self._gaps.items():
            in_own_chart = re.sub(r"^(?:charts/[^/]+/)*", "", name)
            if gap.may_be_folder and f'"{in_own_chart}/' in templates:
                raise gap.error()


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
