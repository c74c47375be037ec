"""Turning a file's bytes into text, and saying why that text is no YAML."""

import json

import yaml

from holdfast_common.config.errors import ConfigError


def decode_text(raw: bytes, name: str) -> str:
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


def explain_syntax(error: yaml.MarkedYAMLError, text: str, line: int) -> str:
    """Return the parser's complaint, and its likely cause if that is invisible."""
    nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    hints = {"\t": "; indent with spaces, not tabs", "\xa0": "; there is a non-breaking space"}
    hint = next((hint for character, hint in hints.items() if character in nearby), "")
    return f"not valid YAML or JSON: {error.problem}{hint}"
