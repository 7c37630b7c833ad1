"""The wheel is whole, and works away from the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.pages import README, REPOSITORY, Program, programs


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, REPOSITORY)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    """A folder with only the wheel installed. Its dependencies are those of this environment."""
    folder = tmp_path_factory.mktemp("site")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", folder, wheel)
    return folder


def run_from(site, program, folder):
    return program.run(sys.executable, folder, os.environ | {"PYTHONPATH": str(site)})


def test_the_wheel_holds_the_modules_the_page_and_the_typing_marker_and_nothing_else(wheel):
    package = REPOSITORY / "statesman_actors"
    modules = *package.rglob("*.py"), *(package / "web" / "page").iterdir()
    wanted = {module.relative_to(REPOSITORY).as_posix() for module in modules}
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == wanted | {"statesman_actors/py.typed"}


def test_the_readmes_first_program_runs_from_the_wheel(site, tmp_path):
    first = programs(README)[0]
    traced = Program(first.name, f"{first.source}print(sa.__file__)", None)
    imported = site / "statesman_actors" / "__init__.py"
    assert run_from(site, traced, tmp_path) == f"{first.output}{imported}\n"


def test_the_readmes_first_program_needs_no_extra(site, tmp_path):
    first, extras = programs(README)[0], ["opentelemetry", "psycopg", "pydantic", "pytest"]
    hide = f"import sys\nsys.modules.update(dict.fromkeys({extras}))\n"
    assert run_from(site, Program(first.name, hide + first.source, None), tmp_path) == first.output


def test_importing_the_package_imports_nothing_optional(site, tmp_path):
    heavy = {"opentelemetry", "psycopg", "pydantic", "pytest", "sqlite_utils", "starlette"}
    source = f"import sys, statesman_actors\nprint(sorted(sys.modules.keys() & {heavy}))"
    assert run_from(site, Program("imports", source, None), tmp_path) == "[]\n"
