"""Preparing a source that is no chart: its configuration, ignored files, includes and templates."""

import functools
import json
import posixpath
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pathspec

from holdfast_common.concurrency import in_thread
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.render import files, kustomize, values
from holdfast_component_reconciler.render.documents import read_mapping, text_of
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.gotemplate.engine import Answer, Call
from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect
from holdfast_component_reconciler.render.gotemplate.templates import run_templates
from holdfast_component_reconciler.render.programs import Runner, too_much_output

CONFIG_FILE = ".component-config.yaml"
IGNORE_FILE = ".component-ignore"
_MOST_INCLUDES = 100
_INCLUDED = re.compile(r'(?:include|template)\s+"([^"]+)"')
_GLOB_PART = re.compile(r"\*\*|\[!?[^\]]+\]|\\.|.", re.DOTALL)


class _Config(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    template_suffix: str = ""
    left_template_delimiter: str = ""
    right_template_delimiter: str = ""
    values: Json = msgspec.field(default_factory=dict)
    included_files: tuple[str, ...] = ()
    included_kustomizations: tuple[str, ...] = ()


@dataclass
class _Folder:
    path: str
    config: _Config
    #: What readFile may see.
    readable: Files
    #: What is built as it is, and what is a template first.
    plain: Files
    templates: dict[str, str]

    @property
    def dialect(self) -> Dialect:
        config = self.config
        return Dialect(
            False, config.left_template_delimiter or "{{", config.right_template_delimiter or "}}"
        )


class Layout:
    def __init__(self, root: Path, runner: Runner, answer: Answer, foreseen: list[Call]) -> None:
        self._root = root
        self._runner = runner
        self._answer = answer
        self._foreseen = foreseen
        self._includes = 0

    async def expand(
        self,
        path: str,
        given: Json,
        decrypt: Callable[[Files], Awaitable[Files]] | None,
        including: tuple[str, ...] = (),
    ) -> Files:
        """The files that kustomize would get for this folder, with every template run."""
        if decrypt:
            listed, hidden = await in_thread(self._list, path)
            listed |= await decrypt({name: listed[name] for name in listed if name not in hidden})
            folder = await in_thread(self._read_folder, path, listed, hidden)
        else:
            folder = await in_thread(lambda: self._read_folder(path, *self._list(path)))
        merged = values.merge(folder.config.values, given)
        result = dict(folder.plain)
        if folder.templates:
            answer = functools.partial(self._answer_in, folder, decrypt)
            outputs = await run_templates(
                folder.templates, path, merged, folder.dialect, self._runner, answer, self._foreseen
            )
            suffix = folder.config.template_suffix
            result |= {name.removesuffix(suffix): output for name, output in outputs.items()}
        result = dict(sorted(result.items()))
        for relative in folder.config.included_kustomizations:
            other = self._outside(folder.path, "includedKustomizations", relative)
            self._includes += 1
            if other in (*including, path) or self._includes > _MOST_INCLUDES:
                chain = " -> ".join(each or "." for each in (*including, path, other))
                raise ComponentError(
                    f"includedKustomizations form a cycle or are too many: {chain}"
                )
            included = await self.expand(other, merged, None, (*including, path))
            if not kustomize.kustomization_in(included, other):
                listing = [files.relative_to(each, other) for each in manifests_in(included, other)]
                included[posixpath.join(other, kustomize.NAMES[0])] = json.dumps(
                    {"resources": listing}
                ).encode()
            result = included | result
        return result

    def _list(self, path: str) -> tuple[Files, set[str]]:
        listed = files.list_files(self._root, path)
        return listed, _ignored(listed, path)

    def _read_folder(self, path: str, listed: Files, hidden: set[str]) -> _Folder:
        folder = _Folder(path, _read_config(listed, path), dict(listed), {}, {})
        for relative in folder.config.included_files:
            folder.readable |= files.list_files(
                self._root, self._outside(path, "includedFiles", relative)
            )
        suffix, left, size = folder.config.template_suffix, folder.dialect.left, 0
        needles = [left.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
        for name, content in listed.items():
            if name in hidden:
                continue
            if name.endswith(suffix) and files.contains(content, *needles):
                try:
                    if files.size_of(content) > self._runner.limits.max_output - size:
                        raise too_much_output(
                            f"with {name}, the templates' text", self._runner.limits
                        )
                    text = text_of(files.read(content), name)
                except ComponentError:
                    if name.removesuffix(suffix).endswith((".yaml", ".yml")):
                        raise
                    text = ""  # such as a picture, in which the delimiter is chance
                if left in text and not posixpath.basename(name).startswith("._"):
                    folder.templates[name] = text
                    size += len(text)
                    continue
            folder.plain[name.removesuffix(suffix)] = content
        # A file with no action of its own is a template only if another includes it.
        for name in _INCLUDED.findall(" ".join(folder.templates.values())):
            if (named := posixpath.join(path, name)) in folder.plain:
                folder.templates[named] = text_of(files.read(folder.plain.pop(named)), named)
        return folder

    def _outside(self, path: str, field: str, relative: str) -> str:
        found = files.inside(path, relative)
        if found is None or not (self._root / found).exists():
            where = posixpath.join(path, CONFIG_FILE)
            raise ComponentError(f"{where}: {field}: {relative!r} is not in the artifact")
        return found

    async def _answer_in(
        self, folder: _Folder, decrypt: Callable[[Files], Awaitable[Files]] | None, call: Call
    ) -> object:
        function, *arguments = call
        if function not in ("readFile", "existsFile", "listFiles"):
            return await self._answer(call)
        if len(arguments) != 1 or not isinstance(arguments[0], str):
            raise ComponentError("it takes one string")
        if function == "listFiles":
            pattern = _glob(arguments[0])
            names = (posixpath.relpath(f"/{name}", f"/{folder.path}") for name in folder.readable)
            return sorted(filter(pattern.fullmatch, names))
        name = files.inside(folder.path, arguments[0]) or ""
        if function == "existsFile":
            return name in folder.readable
        if name not in folder.readable:
            raise ComponentError(
                f"{arguments[0]!r} is neither under spec.path nor in includedFiles"
            )
        found = {name: folder.readable[name]}
        if files.size_of(found[name]) > self._runner.limits.max_output:
            raise too_much_output(name, self._runner.limits)
        return await in_thread(files.read, (await decrypt(found) if decrypt else found)[name])


def manifests_in(given: Files, folder: str) -> list[str]:
    """The files that make up a folder which has no kustomization."""
    return [
        name
        for name in given
        if files.is_under(name, folder)
        and name.endswith((".yaml", ".yml"))
        and not posixpath.basename(name).startswith(".")
    ]


def _read_config(listed: Files, path: str) -> _Config:
    name = posixpath.join(path, CONFIG_FILE)
    given = read_mapping(files.read(listed.get(name, b"")), name)
    try:
        return msgspec.convert({k: v for k, v in given.items() if v is not None}, _Config)
    except msgspec.ValidationError as error:
        raise ComponentError(f"{name}: {error}") from None


def _ignored(listed: Files, path: str) -> set[str]:
    name = posixpath.join(path, IGNORE_FILE)
    own = {name, posixpath.join(path, CONFIG_FILE)}
    if name not in listed:
        return own
    try:
        patterns = pathspec.GitIgnoreSpec.from_lines(
            text_of(files.read(listed[name]), name).splitlines()
        )
    except ValueError as error:
        raise ComponentError(f"{name}: {error}") from None
    return own | {each for each in listed if patterns.match_file(files.relative_to(each, path))}


def _glob(pattern: str) -> re.Pattern[str]:
    """`*` and `?` stay within a folder and `**` does not; `[a-z]` and `{a,b}` are choices."""
    parts, depth = [], 0
    for part in _GLOB_PART.findall(pattern):
        depth += part == "{"
        if depth and part in "{,}":
            parts.append({"{": "(?:", ",": "|", "}": ")"}[part])
            depth -= part == "}"
        elif len(part) > 2:
            parts.append("[^" + part[2:] if part[1] == "!" else part)
        else:
            parts.append({"**": ".*", "*": "[^/]*", "?": "[^/]"}.get(part) or re.escape(part[-1]))
    try:
        if sum("*" in part for part in parts) > 5:  # matching would take time to that power
            raise re.error("more than 5 stars")
        return re.compile("".join(parts))
    except re.error as error:
        raise ComponentError(f"{pattern!r} is not a usable pattern: {error.msg}") from None
