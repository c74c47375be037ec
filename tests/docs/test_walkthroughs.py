"""The whole of each getting-started page, and the opening example of the others, for real."""

import re

import pytest

from holdfast_inspect.services import RECONCILER
from holdfast_sandbox import http
from tests.support.manual import DOCS, PAGES, PYTHON_PAGES, ROOT, Page


def steps_of(page):
    whole = page.path.parent.name == "getting-started"
    return [e for e in page.blocks if (whole or e.opening or e.marked) and not e.excused]


WALKTHROUGHS = [
    page
    for page in PAGES
    if page.path.parent.parent == DOCS
    and page not in PYTHON_PAGES
    and any(each.commands for each in steps_of(page))
]


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=str)
def test_a_reader_sees_what_the_page_shows(page, reader, tmp_path, request):
    for folder in ("examples", "charts"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    if any("helm upgrade holdfast " in block.text for block in steps_of(page)):
        request.getfixturevalue("release")
    assert sum(reader.follow(block) for block in steps_of(page)) > 0


def test_a_service_answers_what_the_operations_page_asks(launch):
    service = launch(RECONCILER)
    ports = {"8080": service.port("metrics"), "8081": service.port("probes")}
    example = Page(DOCS / "reference" / "operations.md").blocks[0].text
    asked = re.findall(r"localhost:(\d+)([^\s']+)(?: \| grep '(.+)')?", example)
    assert len(asked) == example.count("curl ") > 0
    for port, path, pattern in asked:
        status, text = http.get(ports[port], path)
        assert status == 200 and re.search(pattern, text, re.M), text
