"""Data as Go-template expressions and as TOML, in which no text can be taken for syntax."""

import json
import re

_UNSAFE = re.compile(r"[^\w ./:=+-]", re.ASCII)


def go_string(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in match[0].encode(errors="replace"))

    return f'"{_UNSAFE.sub(escaped, text)}"'


def go_value(value: object) -> str:
    if isinstance(value, dict):
        return f"(dict {' '.join(f'{go_string(k)} {go_value(v)}' for k, v in value.items())})"
    if isinstance(value, list):
        return f"(list {' '.join(map(go_value, value))})"
    if isinstance(value, str):
        return go_string(value)
    if type(value) is int:
        return f"(int64 {value})" if -(2**63) <= value < 2**63 else f"{value}.0"
    return "nil" if value is None else json.dumps(value)


def toml_value(value: object) -> str:
    """Write a value as TOML. Null entries are left out, since TOML has no null."""
    if isinstance(value, dict):
        pairs = (f"{toml_value(k)}={toml_value(v)}" for k, v in value.items() if v is not None)
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(toml_value(item) for item in value if item is not None)}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
