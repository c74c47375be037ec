"""The patterns of the template function listFiles."""

import re

from holdfast_component_reconciler.api.errors import ComponentError

_GLOB_PART = re.compile(r"\*\*|\[!?[^\]]+\]|\\.|.", re.DOTALL)


def compile_glob(pattern: str) -> re.Pattern[str]:
    """`*` and `?` stay within a folder and `**` does not; `[a-z]` and `{a,b}` are choices."""
    parts, depth = [], 0
    for part in _GLOB_PART.findall(pattern):
        depth += part == "{"
        if depth and part in "{,}":
            parts.append({"{": "(?:", ",": "|", "}": ")"}[part])
            depth -= part == "}"
        elif len(part) > 2:
            parts.append("[^" + part[2:] if part[1] == "!" else part)
        else:
            parts.append({"**": ".*", "*": "[^/]*", "?": "[^/]"}.get(part) or re.escape(part[-1]))
    try:
        if sum("*" in part for part in parts) > 5:  # matching would take time to that power
            raise re.error("more than 5 stars")
        return re.compile("".join(parts))
    except re.error as error:
        raise ComponentError(f"{pattern!r} is not a usable pattern: {error.msg}") from None
