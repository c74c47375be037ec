"""Keeping Secret values out of the text that is passed on from programs and servers.

Text is masked where it enters, and only then shortened or joined with Holdfast's own words.
"""

import base64
import contextlib
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from holdfast_common import KubeError
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.redaction import wording
from holdfast_component_reconciler.redaction.index import SecretIndex
from holdfast_component_reconciler.redaction.occurrences import occurring

HIDDEN = "***"
_GAP = " [...] "
#: No status or Event holds nearly as much, and masking more would hold up the event loop.
_LONGEST = 16_000
#: How far from a cut the text is left out, since a value that is cut may not be recognised.
_MARGIN = 256
_CUT_QUOTE = re.compile(r"`[^`]{1,10}\.\.\.`")  # how Go's YAML library quotes a long value
_MARKED = re.compile(rb"\x01+")
_LINE = re.compile(r"\S[^\n]*")


class Redactor:
    """Remembers secret values, and masks them in the text that it is called with."""

    def __init__(self, secrets: Iterable[str] = (), names: Container[str] = ()) -> None:
        """Start with these secrets. `names` are the kinds and names that the inventory shows."""
        self.secrets = set(secrets)
        self._names = names
        self._parent: Redactor | None = None
        #: Built on first use, and again once there are more secrets than it was built from.
        self._index: tuple[int, SecretIndex] | None = None

    def extended(self) -> "Redactor":
        """Return a child to add a few values to. It hides ours too, without indexing them again."""
        child = Redactor(names=self._names)
        child._parent = self
        return child

    def add(self, value: object) -> None:
        """Remember every text and number in `value`, but not the keys."""
        pending = [value]
        while pending:
            value = pending.pop()
            if isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, bytes):
                self.secrets.add(text := value.decode(errors="replace"))
                if "\ufffd" in text:  # then the text does not tell what its encoding is
                    self.secrets.add(base64.b64encode(value).decode())
            elif value is not None and not isinstance(value, bool):
                self.secrets.add(str(value))

    def add_encoded(self, data: object) -> None:
        """Remember the values of a Secret's `data`."""
        for value in data.values() if isinstance(data, dict) else ():
            try:
                self.add(base64.b64decode("".join(str(value or "").split()), validate=True))
            except ValueError:
                self.add(value)

    def add_object(self, obj: Mapping[str, Any]) -> None:
        """Remember the object's values, if it is a Secret."""
        if obj["kind"] == "Secret":
            self.add(obj.get("stringData"))
            self.add_encoded(obj.get("data"))

    def found_in(self, text: str) -> set[str]:
        return occurring(self.secrets, text)

    def recognises(self, value: str) -> bool:
        """Tell whether a field's value has a part of a secret, or is one, however short."""
        return any(value in redactor.secrets for redactor in self._lineage()) or HIDDEN in self(
            value
        )

    @contextlib.contextmanager
    def masking(self) -> Iterator[None]:
        """Mask the messages of the errors that leave the block."""
        try:
            yield
        except (ComponentError, Retriable, KubeError) as error:
            error.args = (self(str(error)),)
            raise

    def __call__(self, message: str, longest: int = _LONGEST) -> str:
        """Mask the message, and then cut out its middle if it is longer than `longest`."""
        if len(message) > 2 * (reach := longest + _MARGIN):
            head, tail = message[:reach], message[-reach:]
            message = _GAP.join(
                [
                    _hide(head[:-_MARGIN], self._marks(head)[:-_MARGIN]),
                    _hide(tail[_MARGIN:], self._marks(tail)[_MARGIN:]),
                ]
            )
        else:
            message = self.in_full(message)
        if len(message) <= longest:
            return message
        half = (longest - len(_GAP)) // 2
        return _GAP.join([message[:half].rsplit(" ", 1)[0], message[-half:].split(" ", 1)[-1]])

    def in_full(self, text: str) -> str:
        """Mask the text without shortening it or changing its number of lines."""
        return _hide(text, self._marks(text))

    def _marks(self, text: str) -> bytearray:
        """Mark with a 1 each character that has to be hidden."""
        marks = bytearray(len(text))
        if not (
            indexes := [redactor._indexed() for redactor in self._lineage() if redactor.secrets]
        ):
            return marks
        cut = (match.span() for match in _CUT_QUOTE.finditer(text))
        for start, end in (*cut, *(span for index in indexes for span in index.find(text))):
            marks[start:end] = b"\1" * (end - start)
        for start, end in wording.objects_in(text, self._names) if 1 in marks else ():
            marks[start:end] = bytes(end - start)
        return marks

    def _lineage(self) -> list["Redactor"]:
        return [self, *(self._parent._lineage() if self._parent else ())]

    def _indexed(self) -> SecretIndex:
        if not self._index or self._index[0] != len(self.secrets):
            self._index = len(self.secrets), SecretIndex(self.secrets)
        return self._index[1]


def _hide(text: str, marks: bytearray) -> str:
    pieces, done = list[str](), 0
    for start, end in (match.span() for match in _MARKED.finditer(marks)):
        pieces += text[done:start], _LINE.sub(HIDDEN, text[start:end])
        done = end
    return "".join(pieces) + text[done:]
