"""Matching names against patterns in gitignore's syntax, which is work for a worker."""

import functools
import re
from collections.abc import Callable

from holdfast_component_reconciler.errors import ComponentError

#: re2 has no room for thousands of patterns in one set.
_PATTERNS_IN_A_SET = 200


def gitignore_matcher(
    lines: list[str], name: str, *, last_rule_wins: bool = False
) -> Callable[[str], bool]:
    """Compile the lines of an ignore file to a test of paths. `name` is for errors.

    In git, a rule for a file outranks a later one for its folder. In Flux, the last rule wins.
    """
    import pathspec  # imported here, since they would slow each worker's start
    import re2
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    compiled = (
        functools.partial(pathspec.PathSpec.from_lines, GitIgnoreSpecPattern)
        if last_rule_wins
        else pathspec.GitIgnoreSpec.from_lines
    )
    try:
        # Python's own engine would take time to the power of a pattern's stars.
        sets = [
            compiled(lines[at : at + _PATTERNS_IN_A_SET], backend="re2")
            for at in range(0, len(lines), _PATTERNS_IN_A_SET)
        ]
    except (ValueError, re.error, re2.error) as error:
        raise ComponentError(f"{name}: {error}") from None

    def is_ignored(path: str) -> bool:
        verdicts = (patterns.check_file(path).include for patterns in reversed(sets))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    return is_ignored
