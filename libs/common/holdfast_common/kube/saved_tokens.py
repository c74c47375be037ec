"""Writing an auth-provider's new tokens into a kubeconfig, and changing nothing else in it."""

import asyncio
import codecs
import contextlib
import fcntl
import json
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import yaml

_LOCK_POLL = 0.05
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@contextlib.asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Lock the file against other processes, provided that it can be written and locked."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            file = held.enter_context(path.open("r+b"))
            while not _try_lock(file.fileno()):  # noqa: ASYNC110
                await asyncio.sleep(_LOCK_POLL)
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def save_tokens(path: Path, user: str, tokens: Mapping[str, str]) -> None:
    """Write the user's tokens into the kubeconfig. Raises OSError and ValueError.

    The file is changed in place, so that its links, owner and mode stay.
    """
    with path.open("r+b") as file:
        old = file.read()
        encoding = _WIDE.get(old[:2], "utf-8")
        text = old.decode(encoding)
        try:
            for name, token in tokens.items():
                text = _with_token(text, user, name, token)
        except (yaml.YAMLError, LookupError):
            raise ValueError(f"cannot find the place for the tokens of user {user}") from None
        new = text.encode(encoding)
        # Growing comes first, so that a full disk leaves the old content whole.
        file.write(("\n" * max(len(new) - len(old), 0)).encode(encoding))
        file.flush()
        file.seek(0)
        file.write(new)
        file.truncate()
        os.fsync(file.fileno())


def _with_token(text: str, user: str, name: str, token: str) -> str:
    quoted = json.dumps(token)  # a JSON string is valid YAML too
    settings = _settings_node(text, user)
    fields = _fields(settings)
    if name not in fields:
        neighbour = fields["refresh-token"][0].start_mark
        line_break = "\r\n" if "\r\n" in text else "\n"
        gap = ", " if settings.flow_style else line_break + " " * neighbour.column
        key = json.dumps(name) if settings.flow_style else name
        changed = f"{text[: neighbour.index]}{key}: {quoted}{gap}{text[neighbour.index :]}"
    else:
        end = fields[name][1].end_mark.index
        # A node's own start would include its anchor. An empty value has no token.
        starts = {
            scalar.end_mark.index: scalar.start_mark.index
            for scalar in yaml.scan(_parsable(text), yaml.SafeLoader)
            if isinstance(scalar, yaml.ScalarToken)
        }
        start = starts.get(end, end)
        end = start + len(text[start:end].rstrip())  # a block scalar includes its last line break
        changed = f"{text[:start]}{quoted if end > start else ' ' + quoted}{text[end:]}"
    if _fields(_settings_node(changed, user))[name][1].value != token:
        raise LookupError(name)
    return changed


def _settings_node(text: str, user: str) -> yaml.MappingNode:
    for entry in _fields(yaml.compose(_parsable(text), yaml.SafeLoader))["users"][1].value:
        if "name" in (fields := _fields(entry)) and fields["name"][1].value == user:
            node = entry
            for step in ("user", "auth-provider", "config"):
                node = _fields(node)[step][1]
            if isinstance(node, yaml.MappingNode):
                return node
    raise LookupError(user)


def _fields(node: yaml.Node | None) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """Return the nodes of each key and its value, merged ones included."""
    if not isinstance(node, yaml.MappingNode):
        return {}
    yaml.constructor.SafeConstructor().flatten_mapping(node)
    return {str(key.value): (key, value) for key, value in node.value}


def _parsable(text: str) -> str:
    """Replace the tabs in JSON, which this parser refuses, without moving any position."""
    return text.replace("\t", " ") if text.lstrip().startswith("{") else text
