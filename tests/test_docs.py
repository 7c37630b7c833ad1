"""The manual is tested: its programs run, print what it says they print, and its links lead on.

A `python` block is a complete program. A `text` block directly after it is that program's output.
A `py` block is a signature or a fragment, and does not run.
"""

import sys

import pytest

from tests.pages import PAGES, anchors, links, programs

PROGRAMS = [program for page in PAGES for program in programs(page)]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_a_program_runs_and_prints_what_its_page_says(program, tmp_path):
    output = program.run(sys.executable, tmp_path)
    if program.output is not None:
        assert output == program.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
