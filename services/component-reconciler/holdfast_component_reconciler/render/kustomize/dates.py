"""Quoting dates, which kubectl keeps as they are written but kustomize would rewrite."""

import re
from typing import Any

import yaml

_DATE = re.compile(r"\d{4}-\d\d?-\d\d?(?:[Tt ]\d\d?:\d\d?:[\d.Zz:+ -]*)?")


def quote_dates(text: str, *, kustomization: bool = False) -> str:
    """Put quotes around unquoted dates. Text that is not YAML is left for its reader to explain."""
    if not _DATE.search(text):
        return text
    parts: list[str] = []
    at, previous = 0, None
    events: Any = yaml.parse(text, yaml.CSafeLoader)
    try:
        for event in events:
            if not hasattr(event, "style"):  # no scalar
                continue
            value, end = event.value, event.end_mark.index
            if not event.style and event.tag is None and _DATE.fullmatch(value):
                if text.endswith(value, 0, end):
                    parts += text[at : end - len(value)], f'"{value}"'
                    at = end
            elif kustomization and previous == "patch" and event.style == "|":
                start = text.index("\n", event.start_mark.index)
                parts += text[at:start], quote_dates(text[start:end])
                at = end
            previous = value
    except (yaml.YAMLError, ValueError):
        return text
    return "".join(parts) + text[at:]
