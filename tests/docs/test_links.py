"""Every link within the project leads somewhere, and every page can be found."""

import re
from urllib.parse import urlsplit

import pytest

from tests.support.manual import DOCS, PAGES, ROOT, Page


def targets(page):
    """The file and the anchor of each relative link."""
    relative = [each for each in map(urlsplit, page.links) if not each.scheme]
    return [
        ((page.path.parent / each.path).resolve() if each.path else page.path, each.fragment)
        for each in relative
    ]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_and_anchors_resolve(page):
    anchors = {each.path: each.anchors for each in PAGES if each.path in dict(targets(page))}
    broken = [
        f"{path}#{anchor}"
        for path, anchor in targets(page)
        if not path.exists() or (anchor and anchor not in anchors.get(path, ()))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    contents = Page(DOCS / "README.md")
    assert set(DOCS.rglob("*.md")) - dict(targets(contents)).keys() == {contents.path}


def test_the_pages_that_code_and_chart_name_exist():
    files = [ROOT / "docker-compose.yml", ROOT / "Dockerfile", ROOT / "Makefile"]
    for folder in ("charts", "cli", "examples", "libs", "services", "tools", ".github"):
        files += [each for each in (ROOT / folder).rglob("*.*") if each.suffix != ".pyc"]
    texts = (each.read_text(errors="replace") for each in files if each.is_file())
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and [each for each in named if not (ROOT / each).exists()] == []
