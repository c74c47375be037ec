"""The manual's pages, with their links, anchors and code blocks."""

import functools
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


@dataclass(frozen=True)
class Command:
    text: str
    #: The lines that the page shows below it. In them, … stands for any text.
    output: tuple[str, ...] = ()

    @property
    def words(self):
        """Each of the shell's operators is a word of its own."""
        lexer = shlex.shlex(self.text, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        return list(lexer)

    @property
    def calls(self):
        """The words of each program's call, without redirections."""
        calls = [[]]
        for word in self.words:
            if word in ("|", "&&", "&", ";", ">"):
                calls.append([word] if word == ">" else [])
            else:
                calls[-1].append(word)
        return [each for each in calls if each and each[0] != ">"]


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    #: It comes before the page's first subheading.
    opening: bool
    #: It follows a comment such as `<!-- not run: needs a container engine -->`.
    excused: bool
    #: It follows the comment `<!-- run -->`.
    marked: bool

    @property
    def file(self):
        """The name in a first line such as `# shop/web.yaml`."""
        named = re.match(r"# ([\w./-]+\.\w+)\n", self.text)
        return named and named[1]

    def save(self, folder):
        (path := folder / self.file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text)

    @property
    def commands(self):
        text = self.text.replace("\\\n", " ")
        if self.language == "sh":
            return [Command(line) for line in text.splitlines() if line]
        if self.language == "console":
            runs = [each.splitlines() for each in re.split(r"^\$ ", text, flags=re.M)[1:]]
            return [Command(line, tuple(output)) for line, *output in runs]
        return []


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @functools.cached_property
    def _tokens(self):
        return MarkdownIt("commonmark").enable("table").parse(self.path.read_text())

    @property
    def links(self):
        inline = [child for token in self._tokens for child in token.children or ()]
        return [
            each.attrs[name] for each in inline for name in ("href", "src") if name in each.attrs
        ]

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        seen, anchors = Counter(), set()
        for token, title in zip(self._tokens, self._tokens[1:], strict=False):
            if token.type == "heading_open":
                text = "".join(child.content for child in title.children)
                slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
                anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
                seen[slug] += 1
        return anchors

    @property
    def blocks(self):
        blocks, opening, before = [], True, ""
        for token in self._tokens:
            opening = opening and token.tag != "h2"
            if token.type == "fence":
                place, excused = f"{self}:{token.map[0] + 1}", before.startswith("<!-- not run: ")
                marked = before.strip() == "<!-- run -->"
                blocks.append(Block(place, token.info, token.content, opening, excused, marked))
            before = token.content
        return blocks


PAGES = [
    Page(each)
    for each in (
        ROOT / "README.md",
        ROOT / "SECURITY.md",
        ROOT / "charts/holdfast/README.md",
        *sorted(DOCS.rglob("*.md")),
    )
]
BLOCKS = [block for page in PAGES for block in page.blocks]
LIBRARY_TUTORIAL = Page(DOCS / "guides" / "write-a-controller.md")
LIBRARY_REFERENCE = Page(DOCS / "reference" / "library.md")
#: Their code is Python, so they have tests of their own.
PYTHON_PAGES = LIBRARY_TUTORIAL, LIBRARY_REFERENCE
