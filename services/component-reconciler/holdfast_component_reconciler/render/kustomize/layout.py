"""Preparing a source that is no chart: its bases, includes and templates."""

import functools
import json
import os
import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.errors import ComponentError, join_truncated, too_much_output
from holdfast_component_reconciler.gaps import Gap
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files, Tree
from holdfast_component_reconciler.render.folder_config import (
    CONFIG_FILE,
    FolderConfig,
    configured_apart,
    ignored,
    read_config,
)
from holdfast_component_reconciler.render.gotemplate.engine import Answer, Call
from holdfast_component_reconciler.render.gotemplate.reading import (
    INCLUDED,
    reads_values,
    with_helpers,
)
from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect
from holdfast_component_reconciler.render.gotemplate.templates import run_templates
from holdfast_component_reconciler.render.kustomize import build
from holdfast_component_reconciler.render.kustomize.globs import matching
from holdfast_component_reconciler.render.runner import Runner
from holdfast_component_reconciler.render.sops.decryption import Decryptor
from holdfast_component_reconciler.render.yaml import values
from holdfast_component_reconciler.render.yaml.documents import read_documents, text_of

_MOST_INCLUDES = 100
_ENCODINGS = "utf-8", "utf-16-le", "utf-16-be"
_SWITCH = "if the {{ }} are meant as text, set spec.templating: Disabled"
#: What Go prints for a missing value, by itself and through `printf` or `toString`.
_NO_VALUE = "<no value>", "<nil>"
_NAMED_FIELD = re.compile(rb"<no value>\(([$.\w]{1,200})\)")
#: How text for another template language, such as Prometheus's or Grafana's, fails in ours.
_FOREIGN = re.compile(
    r"undefined variable|not defined|nil pointer|unexpected|unclosed|bad character"
    r"|encrypted, so the cause|invalid value; expected|got interface \{\}|untyped nil|on zero Value"
)


@dataclass
class _Folder:
    path: str
    config: FolderConfig
    #: What readFile may see.
    readable: Files
    # The files that are built as they are; `templates` has those that are run first.
    plain: Files
    templates: dict[str, str]

    @property
    def dialect(self) -> Dialect:
        config = self.config
        return Dialect(
            False, config.left_template_delimiter or "{{", config.right_template_delimiter or "}}"
        )


class Layout:
    """Prepares a source's folders for the build: decrypts their files and runs their templates."""

    def __init__(
        self,
        tree: Tree,
        runner: Runner,
        answer: Answer,
        foreseen: list[Call],
        decryptor: Decryptor | None,
        *,
        templating: bool,
    ) -> None:
        self._tree = tree
        self._root = tree.root
        self._runner = runner
        self._answer = answer
        self._foreseen = foreseen
        self._decryptor = decryptor
        self._templating = templating
        self._includes = 0
        self._path = ""
        #: spec.path and includedKustomizations, whose configuration holds for all below them.
        self._expanded: set[str] = set()
        self._bases: set[str] = set()
        # The configuration for a base that has none of its own.
        self._inherited = FolderConfig()
        self._values: Json = {}
        #: For each output in which an action has given no value, where that is.
        self._without_value: dict[str, str] = {}
        #: The outputs of templates that read values although there are none.
        self._reading_unset: set[str] = set()
        #: Templates outside spec.path whose group failed. Each runs by itself if it is used.
        self._postponed: dict[str, Callable[[], Files]] = {}
        self._prepared: set[str] = set()
        #: The files outside spec.path that decryption left as they were.
        self._undecrypted: Files = {}

    def expand(self, path: str, given: Json) -> Files:
        """Return the files that kustomize would get for spec.path, with every template run."""
        self._path = path
        folder = self._open(path, strict=True)
        _refuse_chart_in(folder)
        self._values = values.merge(folder.config.values, given)
        self._inherited = msgspec.structs.replace(
            folder.config, values={}, included_files=(), included_kustomizations=()
        )
        result = self._run(folder, given, ())
        if not build.kustomization_in(result, path) and not manifests_in(result, path):
            _refuse_archive_in(folder)
        return result

    def load(self, path: str) -> tuple[Files, ComponentError | None]:
        """Like `expand`, prepare a base or file that a kustomization names outside spec.path."""
        gaps.refuse_gap_at(self._root, path)
        loaded = self._load_base(path)
        for name in (path, *(posixpath.join(path, name) for name in build.NAMES)):
            if run := self._postponed.pop(name, None):
                loaded |= run()
            if self._decryptor and name in self._undecrypted:
                try:
                    self._decryptor.decrypted({name: self._undecrypted[name]})
                except ComponentError as error:
                    return loaded, error
        return loaded, None

    def _load_base(self, path: str) -> Files:
        if any(files.is_under(path, folder) for folder in self._expanded):
            return {}
        owner = self._configured_folder_of(path)
        if owner in self._bases:
            return {}
        if not owner and any(files.is_under(path, base) for base in self._bases):
            return {}
        if not self._is_buildable(owner or path, bool(owner)):
            return {}
        return self._run(self._open(owner or path, base=True), self._values, ())

    def check_values(self, used: Collection[str]) -> list[str]:
        """Raise if an action in one of the used files has given no value, and return warnings."""
        if places := [place for name, place in sorted(self._without_value.items()) if name in used]:
            raise ComponentError(
                f"{join_truncated(places)}: a template action gives no value; set it, or guard it "
                f"with default, if or with; {_SWITCH}"
            )
        if not (names := sorted(self._reading_unset.intersection(used))):
            return []
        return [
            f"{join_truncated(names)}: a template action reads a value that is not set; {_SWITCH}"
        ]

    def _configured_folder_of(self, path: str) -> str | None:
        """Find the nearest folder with a configuration, short of those that hold spec.path too."""
        while not files.is_under(self._path, path):
            if self._has_config(path):
                return path
            path = posixpath.dirname(path)
        return None

    def _has_config(self, path: str) -> bool:
        self._tree.paths.add(name := posixpath.join(path, CONFIG_FILE))
        return os.path.isfile(self._root / name)  # noqa: PTH113

    def _is_buildable(self, path: str, configured: bool) -> bool:
        place = self._root / path
        try:
            inside = place.resolve().is_relative_to(self._root.resolve())
            if (
                inside
                and not configured
                and place.is_dir()
                and not any(place.glob("[kK]ustomization*"))
            ):
                raise ComponentError(
                    f"{path or '.'} is named as a base, but has no kustomization.yaml; "
                    "add one, or name its files"
                )
            return inside and place.exists()
        except (OSError, RuntimeError):  # such as a name that is too long, or a loop of links
            return False

    def _open(self, path: str, *, strict: bool = False, base: bool = False) -> _Folder:
        """Read and decrypt a folder.

        Unless `strict`, a file that cannot be decrypted is an error only if it is used.
        """
        (self._bases if base else self._expanded).add(path)
        default = self._inherited if base else FolderConfig()
        folder, listed, hidden = self._list(path)
        if base:
            hidden |= configured_apart(listed, folder)
        shown = {name: listed[name] for name in listed if name not in hidden}
        if self._decryptor:
            listed |= self._decryptor.decrypted(shown, strict=strict)
        opened = self._read_folder(folder, listed, hidden, default)
        for name, content in () if strict else shown.items():
            if listed[name] == content:
                self._undecrypted[name.removesuffix(opened.config.template_suffix)] = content
        return opened

    def _run(self, folder: _Folder, given: Json, including: tuple[str, ...]) -> Files:
        path, merged = folder.path, values.merge(folder.config.values, given)
        result = dict(folder.plain)
        try:
            result |= self._run_templates(folder, merged)
        except ComponentError:
            if path in self._expanded or files.is_under(path, self._path):
                raise
            for template in folder.templates:
                name = template.removesuffix(folder.config.template_suffix)
                result.pop(name, None)
                if name not in self._prepared:
                    run = functools.partial(self._run_templates, folder, merged, template)
                    self._postponed.setdefault(name, run)
        self._prepared.update(result)
        result = dict(sorted(result.items()))
        for relative in folder.config.included_kustomizations:
            other = self._outside(folder.path, "includedKustomizations", relative)
            self._includes += 1
            if other in (*including, path) or self._includes > _MOST_INCLUDES:
                chain = " -> ".join(step or "." for step in (*including, path, other))
                raise ComponentError(
                    f"includedKustomizations form a cycle or are too many: {chain}"
                )
            included = self._run(self._open(other), merged, (*including, path))
            if not build.kustomization_in(included, other):
                listing = [files.relative_to(file, other) for file in manifests_in(included, other)]
                included[posixpath.join(other, build.NAMES[0])] = json.dumps(
                    {"resources": listing}
                ).encode()
            result = included | result
        return result

    def _run_templates(self, folder: _Folder, given: Json, only: str = "") -> Files:
        if not (group := folder.templates):
            return {}
        if only:
            group = with_helpers(only, group, folder.path)
        answer, dialect = functools.partial(self._answer_in, folder), folder.dialect
        try:
            outputs = run_templates(
                group,
                folder.path,
                given,
                dialect,
                self._runner,
                answer,
                self._foreseen,
                only_first=bool(only),
            )
        except ComponentError as error:
            if _FOREIGN.search(str(error)):
                raise ComponentError(f"{error}; {_SWITCH}") from None
            raise
        result: Files = {}
        for template, output in outputs.items():
            name = template.removesuffix(folder.config.template_suffix)
            text = folder.templates[template]
            result[name] = output
            for mark in _NO_VALUE:
                if (at := output.find(mark.encode())) >= 0 and mark not in text:
                    line = output.count(b"\n", 0, at) + 1
                    named = _NAMED_FIELD.match(output, at)
                    field = f" ({named[1].decode()})" if named else ""
                    self._without_value[name] = f"line {line} of the output of {template}{field}"
                    break
            if not given and reads_values(text, dialect):
                self._reading_unset.add(name)
        return result

    def _list(self, path: str) -> tuple[str, Files, set[str]]:
        """Return the folder, its files and the hidden ones.

        A single file comes without siblings.
        """
        listed = self._tree.list(path)
        if path not in listed:
            return path, listed, ignored(listed, path)
        config = posixpath.join(folder := posixpath.dirname(path), CONFIG_FILE)
        return folder, listed | self._tree.list(config), {config}

    def _read_folder(
        self, path: str, listed: Files, hidden: set[str], default: FolderConfig
    ) -> _Folder:
        folder = _Folder(path, read_config(listed, path) or default, dict(listed), {}, {})
        if not self._templating:
            folder.plain = {name: listed[name] for name in listed if name not in hidden}
            return folder
        for relative in folder.config.included_files:
            folder.readable |= self._tree.list(self._outside(path, "includedFiles", relative))
        suffix, left, size = folder.config.template_suffix, folder.dialect.left, 0
        needles = [left.encode(encoding) for encoding in _ENCODINGS]
        for name, content in listed.items():
            if name in hidden:
                continue
            if name.endswith(suffix) and files.contains(content, *needles):
                try:
                    if files.size_of(content) > self._runner.max_output - size:
                        raise too_much_output(
                            f"with {name}, the templates' text", self._runner.max_output
                        )
                    text = text_of(files.read(content), name)
                except ComponentError:
                    if name.removesuffix(suffix).lower().endswith((".yaml", ".yml")):
                        raise
                    text = ""  # such as a picture, in which the delimiter is chance
                if left in text and not posixpath.basename(name).startswith("._"):
                    folder.templates[name] = text
                    size += len(text)
                    continue
            folder.plain[name.removesuffix(suffix)] = content
        # A file with no action of its own is a template only if another includes it.
        for name in INCLUDED.findall(" ".join(folder.templates.values())):
            if (named := posixpath.join(path, name)) in folder.plain:
                folder.templates[named] = text_of(files.read(folder.plain.pop(named)), named)
        return folder

    def _outside(self, path: str, field: str, relative: str) -> str:
        found = files.inside(path, relative)
        if found:
            gaps.refuse_gap_at(self._root, found)
        if found is None or not (self._root / found).exists():
            where = posixpath.join(path, CONFIG_FILE)
            raise ComponentError(f"{where}: {field}: {relative!r} is not in the artifact")
        return found

    def _answer_in(self, folder: _Folder, call: Call) -> object:
        function, *arguments = call
        if function not in ("readFile", "existsFile", "listFiles"):
            return self._answer(call)
        if len(arguments) != 1 or not isinstance(arguments[0], str):
            raise ComponentError("it takes one string")
        if function == "listFiles":
            names = (posixpath.relpath(f"/{name}", f"/{folder.path}") for name in folder.readable)
            return sorted(matching(arguments[0], names))
        name = files.inside(folder.path, arguments[0]) or ""
        if function == "existsFile":
            return name in folder.readable
        if name not in folder.readable:
            gaps.refuse_gap_at(self._root, name)
            raise ComponentError(
                f"{arguments[0]!r} is neither under spec.path nor in includedFiles"
            )
        found = {name: folder.readable[name]}
        if files.size_of(found[name]) > self._runner.max_output:
            raise too_much_output(name, self._runner.max_output)
        if self._decryptor:
            found = self._decryptor.decrypted(found)
        return files.read(found[name])


def manifests_in(given: Files, folder: str) -> list[str]:
    """List the files and the kustomizations' folders that make up a folder without one of its own.

    Raises for a submodule or link in there that may have held more.
    """
    below = [name for name in given if files.is_under(name, folder)]
    folders = {posixpath.dirname(name) for name in below if posixpath.basename(name) in build.NAMES}
    found = {}
    for name in below:
        steps = name.split("/")
        parents = ("/".join(steps[:end]) for end in range(1, len(steps)))
        if kustomized := next((parent for parent in parents if parent in folders), None):
            found[kustomized] = True
        elif not steps[-1].startswith("."):
            found[name] = _is_manifest(name, given[name])
    return [name for name, wanted in found.items() if wanted]


def _is_manifest(name: str, content: files.Content) -> bool:
    """JSON counts only if it looks like an object of Kubernetes, as dashboards lie there too."""
    suffix = posixpath.splitext(name)[1].lower()
    if isinstance(content, Gap) and (content.may_be_folder or suffix == ".json"):
        raise content.error()
    if suffix != ".json":
        return suffix in (".yaml", ".yml")
    fields = [
        [f'"{field}"'.encode(code) for code in _ENCODINGS] for field in ("apiVersion", "kind")
    ]
    if not all(files.contains(content, *spellings) for spellings in fields):
        return False
    documents = read_documents(text_of(files.read(content), name), name)
    # An array of objects is no manifest, but it is meant as one, and reading it says so.
    tops = (item for top, _ in documents for item in (top if isinstance(top, list) else [top]))
    return any(isinstance(top, dict) and {"apiVersion", "kind"} <= top.keys() for top in tops)


def _refuse_chart_in(folder: _Folder) -> None:
    """Raise if the folder holds a chart, whose templates would fail obscurely as plain ones."""
    names = (name.removesuffix(folder.config.template_suffix) for name in folder.templates)
    if build.kustomization_in(folder.plain | dict.fromkeys(names, b""), folder.path):
        return
    for name in sorted(folder.plain, key=len):
        if name.endswith("/Chart.yaml") and not files.contains(folder.plain[name], b"\nmetadata:"):
            chart = posixpath.dirname(name)
            raise ComponentError(f"{chart} is a chart; to deploy it, set spec.path: {chart}")


def _refuse_archive_in(folder: _Folder) -> None:
    if name := next((file for file in folder.plain if file.endswith(".tgz")), None):
        raise ComponentError(
            f"{name} is packed, and there are no manifests; if it is a chart, unpack it in the "
            "source, or use a HelmChart or its URL in httpRepository as the source"
        )
