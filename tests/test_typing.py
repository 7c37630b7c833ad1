"""A type checker infers each state's type, and rejects what does not fit it."""

import subprocess
import sys
from pathlib import Path


def test_mypy_infers_what_the_sample_asserts_and_reports_each_marked_mistake():
    """With `--strict`, a `type: ignore` that silences nothing is itself an error."""
    sample = Path(__file__).with_name("typing_sample.py")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", str(sample)]
    checked = subprocess.run(command, cwd=sample.parents[1], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
