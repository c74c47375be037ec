import hashlib
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import addresses
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import archive, blueprint, blueprint_files
from tests.support.artifacts import tarball


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def unpack(packed, parent):
    (parent / "packed").write_bytes(packed)
    (folder := parent / "files").mkdir()
    archive.unpack(parent / "packed", folder, archive.SizeLimit(200, 1 << 20))
    return {str(e.relative_to(folder)): e.read_text() for e in folder.rglob("*") if e.is_file()}


def test_links_that_stay_inside_become_copies(tmp_path):
    files = {"./d/a": "x", "b": link("d/a"), "c": link("d/a", tarfile.LNKTYPE), "e": link("d")}
    assert unpack(tarball(files), tmp_path) == dict.fromkeys(["d/a", "b", "c", "e/a"], "x")


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"/a": ""}, "leaves its folder"),
        ({"a/../../b": ""}, "leaves its folder"),
        ({"a": link("/b")}, "leaves its folder"),
        ({"a": link("../b", tarfile.LNKTYPE)}, "leaves its folder"),
        ({"d/up": link(".."), "a": link("d/up/..")}, "loop|leaves its folder"),
        ({"a": link("b"), "b": link("a")}, "loop"),
        ({"a": link("none")}, "leads nowhere"),
        ({"a": {"type": tarfile.FIFOTYPE}}, "device or pipe"),
        ({"a/" * 150 + "b": ""}, "folders deep"),
        ({"a": {"pax_headers": {"comment": "x" * 2_000_000}}}, "headers or padding"),
    ],
)
def test_archives_that_reach_out_or_run_away_are_refused(tmp_path, files, complaint):
    with pytest.raises(ComponentError, match=complaint):
        unpack(tarball(files), tmp_path)


def test_a_cut_archive_is_never_taken_for_a_smaller_one(tmp_path_factory):
    packed = tarball({"a": "1", "b": "2"})
    for length in range(0, len(packed), 7):
        with pytest.raises(ComponentError):
            unpack(packed[:length], tmp_path_factory.mktemp("cut"))


PATHS = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=3).map("/".join)


@given(st.dictionaries(PATHS, st.just("x") | PATHS.map(link), max_size=4))
def test_no_archive_writes_outside_its_folder_or_leaves_a_link(tmp_path_factory, files):
    parent = tmp_path_factory.mktemp("any")
    try:
        assert set(unpack(tarball(files), parent).values()) <= {"x"}
    except ComponentError as error:
        assert str(error)  # noqa: PT017
    assert sorted(each.name for each in parent.iterdir()) == ["files", "packed"]
    assert not any(each.is_symlink() for each in parent.rglob("*"))


@pytest.mark.parametrize(
    ("host", "refused"),
    [
        *[(each, True) for each in ("169.254.0.1", "fe80::1%eth0", "fd00:ec2::254")],
        *[(each, True) for each in ("::ffff:169.254.0.1", "64:ff9b::a9fe:1", "2002:a9fe:1::")],
        *[(each, False) for each in ("127.0.0.1", "10.0.0.1", "169.255.0.1", "::1", "fd00::1")],
    ],
)
def test_link_local_addresses(host, refused):
    assert addresses.is_link_local(host) is refused


def test_a_blueprints_digest_is_that_of_gos_json():
    text = '[{"files":{"a":"é\\n","b":"\\u003c\\u0026\\u003e"}}]'
    digest = blueprint.digest_of_files({"b": "<&>", "a": "é\n"})
    assert digest == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("name", ["../a", "/a", "a//b", "./a", "a/", ""])
def test_a_blueprints_paths_must_be_clean(tmp_path, name):
    with pytest.raises(ComponentError, match="not a clean relative path"):
        blueprint_files.write_files({name: ""}, tmp_path, archive.SizeLimit(200, 1 << 20))
