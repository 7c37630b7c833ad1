"""Rules about the source that `lint-imports` cannot check."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import statesman_actors
from statesman_actors._runtime.actors.actor import Actor
from statesman_actors._runtime.loads.load import Load, Phase

PACKAGE = Path(statesman_actors.__file__).parent
SOURCES = set(PACKAGE.rglob("*.py"))
ARCHITECTURE = Path(__file__).parents[1] / "docs" / "architecture.md"
SCREEN = 24  # lines
TASK_PRIMITIVES = {"reschedule", "wait_task_rescheduled", "current_task"}
LIBRARY_FIELDS = (
    "error.args",
    "record.exc_text",
    "scope.shield",
    "scope.deadline",
    "task.name",
    "task.context",
    "pq.notice_handler",
)
"""Fields of Python's, Trio's and psycopg's classes that are there to be assigned."""


def assignments(tree):
    """Every `x.y` that is assigned or deleted, in whatever kind of statement."""
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return [node for node in attributes if not isinstance(node.ctx, ast.Load)]


def on_self(attribute):
    return isinstance(attribute.value, ast.Name) and attribute.value.id == "self"


def fields(cls):
    """What a class assigns to `self`, or declares in its body."""
    yield from (node.attr for node in assignments(cls) if on_self(node))
    for statement in cls.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


def foreign_assignments(tree):
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    own = {name for cls in classes for name in fields(cls)}
    return [
        node
        for node in assignments(tree)
        if not (on_self(node) or node.attr in own)
        and not ast.unparse(node).endswith(("__", *LIBRARY_FIELDS))
    ]


def task_primitives(tree):
    def names(node):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("lowlevel"):
            return [node.attr]
        if isinstance(node, ast.ImportFrom) and node.module == "trio.lowlevel":
            return [alias.name for alias in node.names]
        return []

    return [node for node in ast.walk(tree) if TASK_PRIMITIVES.intersection(names(node))]


def bare_selves(tree):
    """Every use of `self` other than to reach one of its attributes."""
    reached = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [name for name in names if name.id == "self" and name not in reached]


def files_with(pattern):
    """Outside `testing`, which checks the rules and so has to name them."""
    files = SOURCES - set((PACKAGE / "testing").rglob("*.py"))
    found = (file for file in files if re.search(pattern, file.read_text(encoding="utf-8")))
    return {file.relative_to(PACKAGE).as_posix() for file in found}


def breaches(find, files):
    assert files
    return [
        f"{file.relative_to(PACKAGE)}:{node.lineno}: {ast.unparse(node)}"
        for file in sorted(files)
        for node in find(ast.parse(file.read_text(encoding="utf-8")))
    ]


def test_no_module_assigns_a_field_of_another_modules_class():
    assert breaches(foreign_assignments, SOURCES) == []


def test_only_waiting_uses_trios_task_primitives_in_the_runtime():
    runtime = PACKAGE / "_runtime"
    assert breaches(task_primitives, set(runtime.rglob("*.py")) - {runtime / "waiting.py"}) == []


def test_the_supervisor_gives_itself_to_no_part():
    assert breaches(bare_selves, [PACKAGE / "_runtime" / "supervisor.py"]) == []


def test_the_actor_awaits_its_mailbox_in_a_loop_that_fits_a_screen():
    source = inspect.getsource(Actor.run)
    assert re.search(r"while .*await mailbox\.receive\(\)", source)
    assert len(source.splitlines()) <= SCREEN


def test_a_load_changes_its_phase_only_as_the_table_allows():
    tree = ast.parse(inspect.getsource(inspect.getmodule(Load)))
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    setters = {f.name for f in functions if any(a.attr == "phase" for a in assignments(f))}
    assert setters == {"__init__", "move_to"}
    with pytest.raises(AssertionError, match="cannot lead to"):
        Load(None, None, None).move_to(Phase.LOADING)


@pytest.mark.parametrize(
    ("pattern", "homes"),
    [
        pytest.param(r"& \{?OWN_LIFETIME|r\.error IS", {"_model/status.py"}, id="status rule"),
        pytest.param(
            r"\bReceipt\(",
            {"_ledger/receipts.py", "_runtime/writes/idempotency.py"},
            id="idempotency",
        ),
        pytest.param(r"withdrawn = ", {"_model/withdrawal.py"}, id="two-flag handshake"),
        pytest.param(
            r"[<>]=? PAGE_BYTES",
            {
                "providers/paging.py",
                # These make no pages. They bound the size of a commit or of a batch.
                "_ledger/pool.py",
                "_runtime/commits/committer.py",
                "_runtime/commits/proposal.py",
            },
            id="paging by bytes",
        ),
    ],
)
def test_a_shared_rule_is_written_only_in_its_own_place(pattern, homes):
    assert files_with(pattern) == homes


def test_nothing_imports_cattrs():
    assert files_with(r"(import|from) cattrs?\b") == set()


def test_the_architecture_page_names_only_files_that_exist():
    named = set(re.findall(r"`([\w/]+\.py)`", ARCHITECTURE.read_text(encoding="utf-8")))
    paths = [file.as_posix() for file in (*SOURCES, *Path(__file__).parent.rglob("*.py"))]
    assert named
    assert {name for name in named if not any(path.endswith(f"/{name}") for path in paths)} == set()


def test_the_architecture_page_lists_every_folder_and_every_part_of_the_runtime():
    page = ARCHITECTURE.read_text(encoding="utf-8")
    table = page.partition("## The folders")[2].partition("\n## ")[0]
    listed = {name.removeprefix("_runtime/") for name in re.findall(r"`([\w/.]+)`", table)}
    paths = (file.relative_to(PACKAGE).as_posix().removeprefix("_runtime/") for file in SOURCES)
    assert {path.partition("/")[0] for path in paths} - listed == {"__init__.py"}


@pytest.mark.parametrize(
    ("find", "source", "count"),
    [
        (foreign_assignments, "draft.tip = 1", 1),
        (foreign_assignments, "self.draft.tip += 1", 1),
        (foreign_assignments, "a.x, (b.y, self.z) = rows", 2),
        (foreign_assignments, "class Draft:\n  tip: int\ndraft.tip = 1", 0),
        (foreign_assignments, "class Draft:\n  def f(self): self.tip = 0\ndraft.tip = 1", 0),
        (bare_selves, "self.part = Part(self.storage, self)", 1),
        (task_primitives, "trio.lowlevel.reschedule(task)", 1),
        (task_primitives, "from trio.lowlevel import current_task as me", 1),
        (task_primitives, "trio.lowlevel.checkpoint(); timers.reschedule()", 0),
    ],
)
def test_the_checks_tell_a_breach_from_what_is_allowed(find, source, count):
    assert len(find(ast.parse(source))) == count
