"""Giving a generated value that a render uses in several objects the deployed one in all."""

import base64
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import SECRET, type_of
from holdfast_component_reconciler.api.revision import Rendered

#: A shorter text may occur in another object by chance.
_SHORTEST = 8
_WORD = re.compile(r"[A-Za-z0-9+/]+")


def with_shared_values(fresh: Sequence[Rendered], kept: Sequence[Rendered]) -> list[Rendered]:
    """Carry the values that Secrets have kept over to the objects that still have the fresh ones.

    `kept` is `fresh`, with deployed values in the objects that exist. The others are made anew,
    such as a ConfigMap with a URL that has the password in it.
    """
    swaps = {
        new: old
        for before, after in zip(fresh, kept, strict=True)
        if type_of(before.body) == SECRET and before is not after
        for new, old in _swaps(_texts(before.body), _texts(after.body))
        if new != old and len(new) >= _SHORTEST
    }
    if not swaps:
        return list(kept)
    pattern = re.compile("|".join(map(re.escape, sorted(swaps, key=len, reverse=True))))

    def swap(text: str) -> str:
        return pattern.sub(lambda found: swaps[found[0]], text)

    return [Rendered(_swapped(rendered.body, swap), rendered.origin) for rendered in kept]


def _swaps(new: dict[str, str], old: dict[str, str]) -> Iterator[tuple[str, str]]:
    for key in new.keys() & old.keys():
        yield new[key], old[key]
        yield _encoded(new[key]), _encoded(old[key])
        words = _WORD.findall(new[key]), _WORD.findall(old[key])
        if len(words[0]) == len(words[1]) and "-----BEGIN" not in new[key]:
            yield from zip(*words, strict=True)


def _texts(secret: Json) -> dict[str, str]:
    """Return those values of a Secret that are text."""
    texts = {}
    for name in ("data", "stringData"):
        section = secret.get(name)
        for key, value in section.items() if isinstance(section, dict) else ():
            with contextlib.suppress(ValueError, TypeError):
                text = base64.b64decode(value, validate=True).decode() if name == "data" else value
                texts[key] = str(text)
    return texts


def _swapped(body: Json, swap: Callable[[str], str]) -> Json:
    swapped: Json = _in_texts(body, swap)
    if type_of(body) == SECRET:
        for key, text in _texts({"data": body.get("data")}).items():
            if swap(text) != text:
                swapped["data"][key] = _encoded(swap(text))
    return swapped


def _in_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _in_texts(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [_in_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
