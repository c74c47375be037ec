"""What a template's text tells without being run."""

import re

from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect

_LITERAL = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|/\*.*', re.S)
_OF_DOT = re.compile(r"(?<![\w)])\.[^\W\d]|^\.$|\bindex\s+\.\s")


def reads_values(template: str, dialect: Dialect) -> bool:
    """Whether an action reads from the dot where that is the root."""
    #: For each open block, whether it has a dot of its own.
    blocks: list[bool] = []
    for part in template.split(dialect.left)[1:]:
        action = _LITERAL.sub('""', part.partition(dialect.right)[0]).strip("- \t\r\n")
        if not any(blocks) and _OF_DOT.search(action):
            return True
        if opened := re.match(r"(if|range|with|define|block)\b", action):
            blocks.append(opened[1] != "if")
        elif action == "end":
            del blocks[-1:]
    return False
