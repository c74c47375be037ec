"""What the image holds."""

import stat

import pytest


def test_its_user_and_group_have_names(image):
    assert image.config["User"] == "65532:65532"
    assert "\nholdfast:x:65532:65532:" in (image.root / "etc/passwd").read_text()
    assert "\nholdfast:x:65532:" in (image.root / "etc/group").read_text()


def test_only_root_may_change_what_it_adds(image):
    added = [*image.root.glob("opt/holdfast/**/*"), *image.root.glob("usr/local/**/*")]
    found = {path: path.lstat() for path in added if not path.is_symlink()}
    assert image.root / "usr/local/bin/helm" in found
    assert [path for path, about in found.items() if about.st_uid] == []
    assert [path for path, about in found.items() if about.st_mode & stat.S_IWOTH] == []


@pytest.mark.parametrize(
    ("program", "licence"),
    [("helm", "Apache License"), ("kustomize", "Apache License"), ("sops", "Mozilla Public")],
)
def test_a_program_comes_with_its_licence(image, program, licence):
    folder = image.root / "usr/local/share/licenses" / program
    (own,) = (*folder.glob("LICENSE"), *folder.glob("src/**/LICENSE"))
    assert licence in own.read_text()


def test_it_keeps_none_of_the_machines_settings(image):
    mounted = "etc/pip.conf", "etc/conda/.condarc", "etc/apt/apt.conf.d/99machine", "run/*.crt"
    assert [path for name in mounted for path in image.root.glob(name) if path.read_text()] == []
