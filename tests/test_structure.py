"""Rules about the source that `lint-imports` cannot check."""

import ast
from pathlib import Path

import pytest

import statesman_actors

PACKAGE = Path(statesman_actors.__file__).parent
TASK_PRIMITIVES = {"reschedule", "wait_task_rescheduled", "current_task"}
LIBRARY_FIELDS = (
    "error.args",
    "record.exc_text",
    "scope.shield",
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


def breaches(find, files):
    assert files
    return [
        f"{file.relative_to(PACKAGE)}:{node.lineno}: {ast.unparse(node)}"
        for file in sorted(files)
        for node in find(ast.parse(file.read_text(encoding="utf-8")))
    ]


def test_no_module_assigns_a_field_of_another_modules_class():
    assert breaches(foreign_assignments, set(PACKAGE.rglob("*.py"))) == []


def test_only_waiting_uses_trios_task_primitives_in_the_runtime():
    runtime = PACKAGE / "_runtime"
    assert breaches(task_primitives, set(runtime.rglob("*.py")) - {runtime / "waiting.py"}) == []


@pytest.mark.parametrize(
    ("find", "source", "count"),
    [
        (foreign_assignments, "draft.tip = 1", 1),
        (foreign_assignments, "self.draft.tip += 1", 1),
        (foreign_assignments, "a.x, (b.y, self.z) = rows", 2),
        (foreign_assignments, "class Draft:\n  tip: int\ndraft.tip = 1", 0),
        (foreign_assignments, "class Draft:\n  def f(self): self.tip = 0\ndraft.tip = 1", 0),
        (task_primitives, "trio.lowlevel.reschedule(task)", 1),
        (task_primitives, "from trio.lowlevel import current_task as me", 1),
        (task_primitives, "trio.lowlevel.checkpoint(); timers.reschedule()", 0),
    ],
)
def test_the_checks_tell_a_breach_from_what_is_allowed(find, source, count):
    assert len(find(ast.parse(source))) == count
