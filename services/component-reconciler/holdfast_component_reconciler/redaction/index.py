"""An index of secret values, which finds their parts in a message in one pass over that."""

import math
import re
from collections.abc import Iterable, Iterator

from holdfast_component_reconciler.redaction import spellings, wording
from holdfast_component_reconciler.redaction.spellings import Span, skeleton

#: Below this, hiding a value would garble messages and protect nothing.
SHORTEST = 4
#: This many characters in a row are a recognisable part of a value.
PART = 8
#: Words share their stems and endings, so within a word it takes more letters than that.
_PART_OF_WORD = 12
#: The index has every part of the shortest values, up to this many characters in all.
_IN_FULL = 50_000
#: Of the other values it has evenly spaced parts, which bounds its time and memory.
_SPACED = 100_000
_MOST_ENCODINGS = 2
_SEGMENT = re.compile(rf"(?<![^\W_])[^\W_]{{{SHORTEST},{PART - 1}}}(?![^\W_])")


class SecretIndex:
    """Finds secret values and their parts in a message, however they are spelled."""

    def __init__(self, values: Iterable[str]) -> None:
        texts = {value.strip() for value in values}
        texts = {form for text in texts if len(text) >= SHORTEST for form in _with_unescaped(text)}
        self._numbers = {number for text in texts for number in spellings.numbers_of(text)}
        self._whole = set[str]()
        #: What a parser may quote of a value, although it is shorter than a part.
        self._fragments = set[str]()
        #: For each part, where it is in `_joined`.
        self._parts: dict[str, int] = {}
        skeletons, at, left = [], 1, sum(map(len, texts))
        stride, full = 1, _IN_FULL
        for text in sorted(sorted(texts), key=len):
            if len(text) <= full:
                full, left = full - len(text), left - len(text)
                self._fragments.update(_fragments_of(text))
            else:
                stride = math.ceil(left / _SPACED)
            skeletons.append(bare := skeleton(text))
            self._whole.add(bare)
            if (last := len(bare) - PART) >= 0:
                starts = *range(0, last, stride), last
                self._parts.update({bare[start : start + PART]: at + start for start in starts})
            at += len(bare) + 1
        self._joined = "\0".join(["", *skeletons, ""])
        self._short = {
            word for word in (*self._whole, *self._fragments) if SHORTEST <= len(word) < PART
        }
        self._short_starts = {word[:SHORTEST] for word in self._short}

    def find(self, message: str, encodings: int = 0) -> Iterator[Span]:
        """Yield the spans that have to be hidden, in no order. They may overlap."""
        for text, offsets in spellings.views(message):
            found = [*self._spelled_out(text, decoded=encodings > 0)]
            if self._numbers:
                found += (
                    at for at, number in spellings.numbers_in(text) if number in self._numbers
                )
            if encodings < _MOST_ENCODINGS:
                found += (
                    at
                    for at, decoded in spellings.decodings(text)
                    if any(self.find(decoded, encodings + 1))
                )
            yield from ((offsets[start], offsets[end]) for start, end in found)

    def _spelled_out(self, text: str, *, decoded: bool) -> Iterator[Span]:
        bare = skeleton(text)
        if not (matches := [*self._long_matches(bare), *self._short_matches(bare)]):
            return
        offsets, in_path = spellings.skeleton_offsets(text), bytearray(len(text))
        for start, end in wording.paths_in(text):
            in_path[start:end] = b"\1" * (end - start)
        for first, after in matches:
            start, end = span = offsets[first], offsets[after - 1] + 1
            whole = bare[first:after] in self._whole
            if all(in_path[start:end]) and wording.is_wordlike(text[start:end]):
                continue
            if after - first < PART and not wording.is_bounded(text, span):
                continue
            if (whole and decoded) or _gives_away(text, span, whole=whole):
                yield span

    def _long_matches(self, bare: str) -> list[Span]:
        matches, parts, joined = list[Span](), self._parts, self._joined
        at = covered = 0
        while at <= len(bare) - PART:
            if (place := parts.get(bare[at : at + PART])) is None:
                at += 1
                continue
            start, end, shift = at, at + PART, place - at
            while start > covered and bare[start - 1] == joined[start - 1 + shift]:
                start -= 1
            while end < len(bare) and bare[end] == joined[end + shift]:
                end += 1
            matches.append((matches.pop()[0] if start < covered else start, end))
            at, covered = end - PART + 1, end
        return matches

    def _short_matches(self, bare: str) -> Iterator[Span]:
        for at in range(len(bare) - SHORTEST + 1):
            if bare[at : at + SHORTEST] in self._short_starts:
                ends = range(at + SHORTEST, min(at + PART, len(bare) + 1))
                yield from ((at, end) for end in ends if bare[at:end] in self._short)


def _gives_away(text: str, span: Span, *, whole: bool) -> bool:
    """Tell whether a match is a value or a part of one, and not just wording that it shares."""
    match = text[span[0] : span[1]]
    if wording.is_common(wording.with_whole_words(text, span)):
        return whole and (not wording.is_one_word(match) or wording.stands_as_value(text, span))
    if whole or len(match) >= _PART_OF_WORD or not wording.is_wordlike(match):
        return True
    if len(match) < PART:
        return wording.stands_as_value(text, span)
    return wording.is_bounded(text, span)


def _with_unescaped(text: str) -> tuple[str, str]:
    return text, spellings.unescaped(text)


def _fragments_of(text: str) -> Iterator[str]:
    """Yield the short stretches between a text's punctuation, and its start as `trunc` cuts it."""
    yield from map(skeleton, _SEGMENT.findall(text))
    if not wording.is_wordlike(text):
        yield from (skeleton(text[:end]) for end in range(SHORTEST, PART))
