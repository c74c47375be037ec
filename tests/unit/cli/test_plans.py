"""A plan as Markdown."""

import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from holdfast_cli.plans import as_markdown
from holdfast_common import Key
from holdfast_component_reconciler.engine_facade import ComponentDiff, ShownChange
from holdfast_component_reconciler.facade import Id

HOSTILE = st.lists(
    st.sampled_from(["`", "```", "\n", "\r", " ", "<b>", "[x](y)", "@all", "*", "|", "~~~"])
)


def change(verb, name, note="", diff=(), *, data=False):
    return ShownChange(verb, Id("", "Secret", "shop", name), note, data, diff, material=True)


@given(HOSTILE.map("".join))
def test_users_text_appears_only_as_code(text):
    changes = [change("prune", text, text, tuple(f"+{text}".split("\n")))]
    diffs = [
        ComponentDiff(Key("a", text), changes=changes, notes=[text]),
        ComponentDiff(Key("a", "b"), error=f"x{text}"),
    ]
    html = MarkdownIt().render(as_markdown(diffs, f"x{text}"))
    outside = re.sub(r"(?s)<code[ >].*?</code>", "", html)
    assert not re.search(r"<b>|<a |<em>|@all|`", outside)


def test_a_long_plan_fits_into_a_comment_and_keeps_its_lost_data():
    long = [
        ComponentDiff(Key("a", str(n)), changes=[change("change", "x", diff=("+x",) * 2000)])
        for n in range(99)
    ]
    lost = ComponentDiff(Key("a", "last"), changes=[change("prune", "db", data=True)])
    comment = as_markdown([*long, lost], "main")
    assert len(comment) < 65_536 and "do not fit into a comment" in comment
    assert comment.index("**Data:** ` prune Secret shop/db `") < 200
