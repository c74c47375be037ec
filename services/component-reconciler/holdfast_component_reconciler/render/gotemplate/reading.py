"""What a template's text tells without being run."""

import posixpath
import re

from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect

INCLUDED = re.compile(r'(?:include|template)\s+"([^"]+)"')
_INCLUDES_ANY = re.compile(r"\binclude\s+[$.(`]|(?<![.\w])tpl\s")
_DEFINED = re.compile(r'(?:define|block)\s+"([^"]+)"')
_LITERAL = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|/\*.*', re.S)
_OF_DOT = re.compile(r"(?<![\w)])\.[^\W\d]|^\.$|\bindex\s+\.\s")


def reads_values(template: str, dialect: Dialect) -> bool:
    """Tell whether an action reads from the dot in a place where the dot is the root."""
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


def with_helpers(path: str, templates: dict[str, str], folder: str) -> dict[str, str]:
    """Return this template, followed by those of the folder that it may call."""
    defined = {file: set(_DEFINED.findall(text)) for file, text in templates.items()}
    found = [path]
    for file in found:
        names = set(INCLUDED.findall(templates[file]))
        paths = {posixpath.join(folder, name) for name in names}
        computed = _INCLUDES_ANY.search(templates[file])
        found += [
            other
            for other, own in defined.items()
            if other not in found and (other in paths or own & names or (own and computed))
        ]
    return {file: templates[file] for file in found}
