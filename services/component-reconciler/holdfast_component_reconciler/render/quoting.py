"""Which values with variables were written in quotes. kustomize's output no longer tells."""

import contextlib
from collections.abc import Iterable
from typing import Any

import yaml

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Quoting:
    def __init__(self, texts: Iterable[str]) -> None:
        #: Whether it was quoted, by the value alone and by the key and value.
        self._styles: dict[str | tuple[object, str], set[bool]] = {}
        for text in texts:
            with contextlib.suppress(yaml.YAMLError):
                self._read(text)

    def is_quoted(self, key: object, value: str) -> bool:
        """False if the same key has this value both ways."""
        return self._styles.get((key, value), self._styles.get(value)) == {True}

    def _read(self, text: str) -> None:
        previous = None
        for event in yaml.parse(text, _Loader):
            value = getattr(event, "value", None)
            if value and "${" in value:
                for known_as in (value, (previous, value)):
                    self._styles.setdefault(known_as, set()).add(bool(getattr(event, "style", "")))
            previous = value
