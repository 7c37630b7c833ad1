"""Reads the Markdown pages of the manual: their programs, links and headings."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import attrs
from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).parent.parent
README = REPOSITORY / "README.md"
PAGES = [README, *sorted((REPOSITORY / "docs").glob("*.md"))]


@attrs.frozen
class Program:
    name: str
    source: str
    output: str | None

    def run(self, python, folder, env=None):
        """Run in `folder` and return what was printed."""
        (folder / "program.py").write_text(self.source, encoding="utf-8")
        done = subprocess.run(
            [python, "program.py"],
            cwd=folder,
            env=env,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def is_block(token, language):
    return token is not None and token.type == "fence" and token.info == language


def programs(page):
    blocks = [pair for pair in pairwise([*tokens(page), None]) if is_block(pair[0], "python")]
    return [
        Program(
            f"{page.stem}-{number}",
            block.content,
            after.content if is_block(after, "text") else None,
        )
        for number, (block, after) in enumerate(blocks, 1)
    ]


def commands(page):
    """Each line of the page's shell sessions, with a pattern for what it prints."""
    session = "".join(token.content for token in tokens(page) if is_block(token, "console"))
    examples = [example.split("\n", 1) for example in re.split(r"(?m)^\$ ", session)[1:]]
    return [
        (line, re.compile(".*".join(map(re.escape, shown.split("..."))), re.DOTALL))
        for line, shown in examples
    ]


def links(page):
    """The targets of the page's relative links and images."""
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [token.attrs["href"] for token in inline if token.type == "link_open"]
    targets += [token.attrs["src"] for token in inline if token.type == "image"]
    return [target for target in targets if "://" not in target]


def anchors(page):
    """The fragment that each heading gets on GitHub."""
    titles = [title for start, title in pairwise(tokens(page)) if start.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.content.lower()).replace(" ", "-") for title in titles}


def code_spans(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [token.content for token in inline if token.type == "code_inline"]


def row_heads(page):
    """The code that opens a table's row, for each row that opens with code."""
    found = tokens(page)
    cells = [found[index + 2] for index, token in enumerate(found) if token.type == "tr_open"]
    firsts = [child for cell in cells for child in cell.children[:1]]
    return [first.content for first in firsts if first.type == "code_inline"]
