"""For each parser that we wrote: what must hold for any bytes, and inputs to start from."""

import contextlib
import gzip
import math
import tarfile
import tempfile
import zlib
from pathlib import Path

import yaml

from holdfast_common.config.durations import format_duration, parse_duration
from holdfast_common.field_paths import parse_steps
from holdfast_component_reconciler import semver
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import folder_config
from holdfast_component_reconciler.render.gotemplate.reading import reads_values
from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect, rewrite
from holdfast_component_reconciler.render.helm import helmignore
from holdfast_component_reconciler.render.kustomize import globs
from holdfast_component_reconciler.render.kustomize.dates import quote_dates
from holdfast_component_reconciler.render.postbuild import substitution
from holdfast_component_reconciler.render.postbuild.quoting import Quoting
from holdfast_component_reconciler.render.yaml import documents, values
from holdfast_component_reconciler.sets import variables
from holdfast_component_reconciler.sources import archive
from holdfast_component_reconciler.sources.git import commits, ignoring
from holdfast_component_reconciler.sources.helm import catalog
from holdfast_component_reconciler.ssa import paths
from holdfast_notifier import payloads
from holdfast_recycle_bin import records
from tests.support.artifacts import tarball

_NAMES = ["a", "a.yaml", "b/a.yaml", "b/c/.d", "charts/x.tgz", "é [1]"]
_BLOCK = 512


def archives(data):
    with tempfile.TemporaryDirectory() as name:
        parent = Path(name)
        (parent / "packed").write_bytes(gzip.compress(_with_checksums(data), 0))
        (parent / "files").mkdir()
        with contextlib.suppress(ComponentError):
            archive.unpack(parent / "packed", parent / "files", archive.SizeLimit(50, 1 << 16))
        assert sorted(each.name for each in parent.iterdir()) == ["files", "packed"]
        written = list((parent / "files").rglob("*"))
        assert not any(each.is_symlink() for each in written)
        assert len(written) <= 50
        assert sum(each.stat().st_size for each in written if each.is_file()) <= 1 << 16


def _with_checksums(data):
    """Otherwise hardly any changed header would be read."""
    blocks = [bytearray(data[at : at + _BLOCK]) for at in range(0, len(data), _BLOCK)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b" " * 8
            block[148:155] = b"%06o\0" % sum(block)
    return b"".join(blocks)


def ignore_files(data):
    listed = dict.fromkeys(_NAMES, b"")
    with contextlib.suppress(ComponentError):
        kept = helmignore.without_ignored(listed | {".helmignore": data})
        assert kept.keys() <= {*_NAMES, ".helmignore"}
    with contextlib.suppress(ComponentError):
        hidden = folder_config.ignored(listed | {folder_config.IGNORE_FILE: data}, "")
        assert folder_config.IGNORE_FILE in hidden
    with contextlib.suppress(ComponentError):
        assert set(globs.matching(data.decode(errors="replace"), _NAMES)) <= set(_NAMES)
    with contextlib.suppress(ComponentError):
        text = data.decode(errors="replace")
        is_ignored = ignoring.ignores_among([".sourceignore", "b/.sourceignore"], lambda _: text)
        assert is_ignored(".git/config") and {*map(is_ignored, _NAMES)} <= {True, False}


def templates(data):
    text = data.decode(errors="replace")
    for dialect in (Dialect(), Dialect(chart=True), Dialect(left="<<", right=">>")):
        rewritten = rewrite(text, dialect, "" if dialect.chart else "name").text
        assert rewritten.count("\n") >= text.count("\n")
        assert len(rewritten) <= 300 * len(text)
        assert reads_values(text, dialect) in (True, False)
        if dialect.left not in text and dialect.left == "{{":
            assert rewritten == text


def substitutions(data):
    text, _, value = data.decode(errors="replace").partition("\0")
    with contextlib.suppress(ValueError):
        expanded = substitution.expand(text, {"A": value, "B": "a/b.c"})
        assert "$" in text or expanded == text
    assert substitution.expand(text.replace("$", "$$"), {"A": value}) == text


def field_paths(data):
    text, body = data.decode(errors="replace"), {"a": [{"name": "b", "c": 1}], "d": {"e": None}}
    with contextlib.suppress(ValueError):
        assert isinstance(parse_steps(text, hint="")[0], str)
    try:
        parsed = paths.parse_paths(text)
    except ValueError:
        parsed = []
    assert paths.with_live_values(body, body, parsed[:1]) == body
    with contextlib.suppress(ValueError):
        assert "new" in str(values.with_value(body, text, "new"))


def durations(data):
    try:
        seconds = parse_duration(data.decode(errors="replace"))
    except ValueError:
        return
    if abs(seconds) < 9e9:  # beyond that, a float may round up past the longest one
        assert math.isclose(parse_duration(format_duration(seconds)), seconds, abs_tol=1e-9)


def yaml_documents(data):
    text = data.decode(errors="replace")
    quote_dates(text, kustomization=True)
    Quoting([text])
    with contextlib.suppress(ComponentError):
        for each in documents.read_objects(text, "a.yaml"):
            assert documents.read_objects(documents.as_yaml(each.body), "")[0].body == each.body


def version_ranges(data):
    constraint, *versions = data.decode(errors="replace").split("\0")
    with contextlib.suppress(ComponentError):
        if found := semver.highest(constraint, versions):
            assert semver.highest(found, versions)


def helm_indexes(data):
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, "index")).write_bytes(data)
        found = catalog.read_catalog(file, 1 << 16)
    for packed in () if isinstance(found, str) else found.values():
        with contextlib.suppress(ComponentError):
            assert catalog.choose(packed, semver.ANY, "").url


def set_variables(data):
    text, _, value = data.decode(errors="replace").partition("\0")
    with contextlib.suppress(ComponentError):
        made = variables.substituted({"a": [text]}, {"env": value}, "template")
        assert list(made) == ["a"] and ("${set." in text or made["a"] == [text])
    patch = {"spec": {"kustomize": {"patches": [{"patch": "a: x${set.env}x"}]}}}
    with contextlib.suppress(ComponentError):
        made = variables.substituted(patch, {"env": value}, "template")
        assert yaml.safe_load(made["spec"]["kustomize"]["patches"][0]["patch"]) == {
            "a": f"x{value}x"
        }


def pushes(data):
    try:
        found = payloads.repositories_in(data)
    except ValueError:
        return
    assert len(found) <= 100 and all("/" in each for each in found)


def commit_objects(data):
    with tempfile.TemporaryDirectory() as name:
        commits.record(Path(name), data)
        subject, author = commits.recorded(Path(name))
    assert author and (subject + author).isprintable() and len(subject + author) <= 400


def bin_records(data):
    packed = zlib.compress(data)
    for read in (records.Chunk.read_records, records.Chunk.read_objects):
        with contextlib.suppress(records.Damaged):
            assert isinstance(read(records.Chunk(packed, packed)), list)
    with contextlib.suppress(records.Damaged):
        chunks = records.decode_batch(data)
        assert records.decode_batch(records.encode_batch(chunks)) == chunks


def _tar(files):
    return gzip.decompress(tarball(files)).rstrip(b"\0") + bytes(3 * _BLOCK)


SEEDS = {
    archives: [
        _tar({"d/a": "x", "b": {"type": tarfile.SYMTYPE, "linkname": "d"}}),
        _tar({"a": "x", "b/c": {"type": tarfile.LNKTYPE, "linkname": "a"}, "é" * 99: ""}),
    ],
    ignore_files: [b"*.yaml\n!b/\n/[a-c]?\\*\n# x", b"**/{a,b}[!c].*"],
    templates: [
        b'{{- if (lookup "v1" "A" name "").x | required "a" -}}\n{{ readFile "a" }}{{ end }}',
        b"{{ ($.Capabilities).APIVersions.Has `a` }}<< (kubernetesVersion) | quote /* c */ >>",
    ],
    substitutions: [b"${A:-${B##*/}} $$ ${#A} ${A//a/b} ${A:1:2} ${A^^} ${A%%[a]*}\0value"],
    set_variables: [b"a-${set.env}-$${set.env} ${set.\0eu-west:1 b"],
    pushes: [
        b'{"repository": {"ssh_url": "git@h:a/b.git", "links": {"clone": [{"href": "https://h/a"}]}}}',
        b'payload={"events": [{"action": "push", "target": {"repository": "a"}}]}',
        b'{"type": "PUSH_ARTIFACT", "event_data": {"resources": [{"resource_url": "h:1/a:v"}]}}',
    ],
    commit_objects: [b"tree 0\nauthor Ada <a@example.com> 1 +0000\n\nA subject\n\nMore"],
    bin_records: [records.encode_batch([records.Chunk(b"a", b"b")]), b'[{"kind": "A"}, null]'],
    field_paths: [b"a[name=b].c,d['e']", b'a[0].b\\.c["x"][*]'],
    durations: [b"1h30m", b"-.5s", "1.5\u00b5s".encode()],
    version_ranges: [b">=1.2.x-0, !=1.3 || ^0.2 ~v0.2.1+b || 1 - 2.*\x001.4.0-rc.1\x00v0.2"],
    helm_indexes: [
        b"apiVersion: v1\nentries:\n  a:\n  - &a {version: 1.0, urls: [a], digest: d}\n"
        b"  - {<<: *a, created: 2001-01-01T00:00:00Z}\n",
        b'{"apiVersion": "v1", "entries": {"a": [{"version": "1.0.0", "urls": ["a"]}, null]}}',
    ],
    yaml_documents: [
        b"apiVersion: v1\nkind: A\nmetadata: &m {name: '${A}', n: 0o7}\nb:\n  <<: *m\n"
        b"  c: [2001-01-01, !!binary YQ==, 1e3]\npatch: |\n  a: 2001-01-01\n---\n",
        b'{"apiVersion": "v1", "kind": "List", "items": [{"kind": "A"}]}',
    ],
}
