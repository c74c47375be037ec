"""Which values with variables were written in quotes. kustomize's output no longer tells."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import yaml

_MOST_KEYS = 8


@dataclass
class _Collection:
    is_mapping: bool
    #: The key whose value comes next, or None before a key.
    key: str | None = None


class Quoting:
    """An index of how each value with a variable was written in the source: quoted or bare."""

    def __init__(self, texts: Iterable[str]) -> None:
        #: Whether it was quoted, by the value and any number of the keys that lead to it.
        self._styles: dict[tuple[str, ...], set[bool]] = {}
        for text in texts:
            self._read(text, nested=False)

    def is_quoted(self, place: Iterable[object], value: str) -> bool:
        """Tell whether the value was written in quotes.

        Where it is written both ways, the nearest keys decide. If they do not, it counts as
        unquoted.
        """
        ways = _endings([step for step in place if isinstance(step, str)], value)
        return next((self._styles[way] for way in ways if way in self._styles), None) == {True}

    def _read(self, text: str, *, nested: bool) -> None:
        with contextlib.suppress(yaml.YAMLError):
            for keys, event in _values(text):
                if keys[-1:] == ["patch"] and not nested:  # a kustomization's inline patch
                    self._read(event.value, nested=True)
                for ending in _endings(keys, event.value):
                    self._styles.setdefault(ending, set()).add(bool(event.style))


def _endings(keys: list[str], value: str) -> list[tuple[str, ...]]:
    """List each ending of the keys together with the value, the longest first."""
    keys = keys[-_MOST_KEYS:]
    return [(*keys[at:], value) for at in range(len(keys) + 1)]


def _values(text: str) -> Iterator[tuple[list[str], yaml.ScalarEvent]]:
    """Yield the scalars that have a variable, with the keys that lead to each."""
    around = [_Collection(is_mapping=False)]
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            around.append(_Collection(isinstance(event, yaml.MappingStartEvent)))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            around.pop()
        elif around[-1].is_mapping and around[-1].key is None:
            around[-1].key = getattr(event, "value", "")
            continue
        elif isinstance(event, yaml.ScalarEvent) and "${" in event.value:
            yield [collection.key for collection in around if collection.key is not None], event
        around[-1].key = None
