"""The patterns of the template function listFiles."""

import re
from collections.abc import Iterable

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.workers.process import doing

_MOST_CHOICES = 1000
# The time that matching takes grows exponentially with the number of stars.
_MOST_STARS = 5
#: Stands in for `..`, which wcmatch lets no wildcard match.
_PARENT = "\0\0"
_PARENT_STEP = re.compile(r"(?<![^/{,])\.\.(?![^/},])")


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the names that match a pattern.

    `*` and `?` stay within a folder and `**` does not; `[a-z]` and `{a,b}` are choices.
    """
    import bracex  # imported here, since they would slow each worker's start
    from wcmatch import glob

    if len(re.findall(r"\*\*?", pattern)) > _MOST_STARS:
        raise ComponentError(f"the pattern has more than {_MOST_STARS} stars")
    doing("matching a pattern of listFiles")
    # wcmatch takes `**` only as a whole step, `{a}` as text, and `{1..3}` as a range.
    adapted = re.sub(r"(?<=\.)\.", r"\\.", _PARENT_STEP.sub(_PARENT, pattern))
    adapted = re.sub(r"(?<!\\)\{([^{},]*)\}", r"\1", adapted)
    adapted = re.sub(r"(?<!\\)\*{2,}", "{*,*/**/*}", adapted)
    try:
        choices = bracex.expand(adapted, keep_escapes=True, limit=_MOST_CHOICES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ComponentError(f"the pattern has more than {_MOST_CHOICES} choices") from None
    compiled = glob.compile(choices, flags=glob.GLOBSTAR | glob.DOTGLOB, limit=0)
    found = [name for name in names if compiled.match(_PARENT_STEP.sub(_PARENT, name))]
    doing("the render")
    return found
