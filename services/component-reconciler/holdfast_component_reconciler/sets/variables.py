"""Replacing `${set.NAME}` in a template. It works string by string, so no value adds a field."""

import re
from collections.abc import Mapping
from typing import Any

from holdfast_component_reconciler.errors import ComponentError, join_truncated

_START = "${set."
_VARIABLE = re.compile(r"(\$?)\$\{set\.(?:([^{}\s]+)\})?")
#: A patch is YAML within a string. These words are one value there, however they are quoted.
_PLAIN = re.compile(r"((?:[\w./+=][\w./+=@-]*(?::[\w./+=@-]+)*)(?: (?=\w)|\Z))*", re.ASCII)
_PATCH = re.compile(r"template\.spec\.(kustomize|postBuild)\.patches\[\d+\]\.patch")
_DEEPEST = 100


def has_variables(value: object) -> bool:
    return _START in repr(value)


def substituted(value: Any, variables: Mapping[str, str], place: str, depth: int = 0) -> Any:
    """Return a copy with the variables replaced. `place` is the value's path, for messages."""
    if isinstance(value, str):
        return _in_text(value, variables, place) if _START in value else value
    if depth > _DEEPEST:
        raise ComponentError(f"the template is nested more than {_DEEPEST} levels deep")
    if isinstance(value, list):
        return [
            substituted(item, variables, f"{place}[{at}]", depth + 1)
            for at, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    if key := next((key for key in value if _START in str(key)), None):
        raise ComponentError(f"{place} has the key {key[:100]!r}; variables go only into values")
    return {
        key: substituted(item, variables, f"{place}.{key}", depth + 1)
        for key, item in value.items()
    }


def _in_text(text: str, variables: Mapping[str, str], place: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        escaped, name = found.groups()
        if escaped:
            return found[0][1:]
        if not name:
            raise ComponentError(f"{place} has a {_START} without a name and a closing brace")
        if name not in variables:
            known = join_truncated(sorted(variables)) or "none"
            raise ComponentError(f"{place}: there is no variable {name[:100]}; it has {known}")
        if _PATCH.fullmatch(place) and not _PLAIN.fullmatch(variables[name]):
            raise ComponentError(
                f"{place}: the value of {name} could change the patch's YAML; only plain words "
                "may go into a patch, so pass it through postBuild.substitute"
            )
        return variables[name]

    return _VARIABLE.sub(replacement, text)
