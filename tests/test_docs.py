"""The manual is tested: its programs run, print what it says they print, and its links lead on.

A `python` block is a complete program. A `text` block directly after it is that program's output.
A `py` block is a signature or a fragment, and does not run.
"""

import inspect
import math
import re
import sys

import pytest
import trio

import statesman_actors as sa
from statesman_actors import otel, providers, testing, web
from statesman_actors.testing import FaultyProvider
from tests.pages import PAGES, README, REPOSITORY, anchors, code_spans, links, programs, row_heads

PROGRAMS = [program for page in PAGES for program in programs(page)]

API = REPOSITORY / "docs" / "api.md"
MODULES = sa, otel, providers, testing, web
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
OWNERS = {
    "root": sa.Root,
    "handle": sa.Handle,
    "tx": sa.Transaction,
    "faulty": FaultyProvider,
    "portal": sa.Portal,
}
SIGNATURE = re.compile(r"(await )?(?:(\w+)\.)?(\w+)\((.*)\)(?: -> .*)?")
SIGNATURES = [found for head in row_heads(API) if (found := SIGNATURE.fullmatch(head))]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_a_program_runs_and_prints_what_its_page_says(program, tmp_path):
    output = program.run(sys.executable, tmp_path)
    if program.output is not None:
        assert output == program.output


@pytest.mark.parametrize(
    "page",
    [*PAGES, *sorted((REPOSITORY / "examples").rglob("*.md"))],
    ids=lambda page: page.relative_to(REPOSITORY).as_posix(),
)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    listed = {README.parent / link for link in links(README)}
    assert set(PAGES) - listed == {README}


def test_the_api_page_has_every_public_name_and_member():
    words = set(re.findall(r"\w+", " ".join(code_spans(API))))
    classes = sa.Root, sa.Handle, sa.Transaction, sa.Snapshot, sa.Capture, sa.Change, sa.Statistics
    members = {name for cls in classes for name in vars(cls) if not name.startswith("_")}
    assert (PUBLIC.keys() | members) - words == set()


@pytest.mark.parametrize(
    "signature", SIGNATURES, ids=lambda found: f"{found[2] or 'sa'}.{found[3]}"
)
def test_a_signature_on_the_api_page_is_the_real_one(signature):
    awaited, owner, name, written = signature.groups()
    function = getattr(OWNERS[owner], name) if owner else PUBLIC[name]
    stub = eval(f"lambda {written}: None", {**PUBLIC, "inf": math.inf, "trio": trio})
    documented = list(inspect.signature(stub).parameters.values())
    real = list(inspect.signature(function).parameters.values())[bool(owner) :]
    assert bool(awaited) == inspect.iscoroutinefunction(function)
    assert [(p.name, p.kind) for p in documented] == [(p.name, p.kind) for p in real]
    for said, parameter in zip(documented, real, strict=True):
        assert said.default is ... or said.default == parameter.default, parameter.name
