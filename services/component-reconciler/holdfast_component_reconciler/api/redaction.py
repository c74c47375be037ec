"""Keeping Secret values out of messages, into which programs and the API server echo them."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote_plus

from holdfast_common import KubeError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import ComponentError, Retriable

HIDDEN = "***"
_SHORTEST = 4  # below that, hiding would garble messages and protect nothing
_SHORTEST_INSIDE_WORDS = 8
_CUT_QUOTE = re.compile(r"`[^`]{1,10}\.\.\.`")  # how Go's YAML library quotes a long value


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = set(secrets)

    def add(self, value: object) -> None:
        """Remember every text and number in `value`, but not the keys."""
        pending = [value]
        while pending:
            value = pending.pop()
            if isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, bytes):
                self.secrets.add(value.decode(errors="replace"))
            elif value is not None and not isinstance(value, bool):
                self.secrets.add(str(value))

    def add_encoded(self, data: object) -> None:
        """Remember the values of a Secret's `data`."""
        for value in data.values() if isinstance(data, dict) else ():
            self.add(value)
            with contextlib.suppress(ValueError, TypeError):
                self.add(base64.b64decode(value))

    def add_object(self, obj: Json) -> None:
        """Remember the object's values, if it is a Secret."""
        if obj["kind"] == "Secret":
            self.add(obj.get("stringData"))
            self.add_encoded(obj.get("data"))

    def found_in(self, text: str) -> set[str]:
        return {each for each in self.secrets if any(form in text for form in _forms(each))}

    @contextlib.contextmanager
    def masking(self) -> Iterator[None]:
        """Mask the messages of the errors that leave the block."""
        try:
            yield
        except (ComponentError, Retriable, KubeError) as error:
            error.args = (self(str(error)),)
            raise

    def __call__(self, message: str) -> str:
        if not self.secrets:
            return message
        found = {form for secret in self.secrets for form in _forms(secret) if form in message}
        for form in sorted(found, key=len, reverse=True):
            if len(form) >= _SHORTEST_INSIDE_WORDS:
                message = message.replace(form, HIDDEN)
            else:
                message = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", HIDDEN, message)
        return _CUT_QUOTE.sub(HIDDEN, message)


def _forms(secret: str) -> list[str]:
    if len(secret.strip()) < _SHORTEST:
        return []
    lines = [line.strip() for line in secret.splitlines()]
    return [
        secret.strip(),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        base64.b64encode(secret.encode(errors="replace")).decode(),
        quote_plus(secret, errors="replace"),
        *(line for line in lines if len(line) >= _SHORTEST_INSIDE_WORDS),
    ]
