"""Prints the newest Python 3 on the PATH or in pyenv, if it is a later one than this."""

import os
import re
import subprocess
import sys
from pathlib import Path

# A pyenv shim may not run, and a pre-release may have no wheels.
ASK = "import ensurepip, sys; v = sys.version_info; v[3] == 'final' and print(v[1], v[2])"


def candidates():
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for folder in [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]:
        for path in folder.glob("python3.*"):
            name = re.fullmatch(r"python3\.(\d+)", path.name)
            if name and int(name[1]) > sys.version_info.minor and os.access(path, os.X_OK):
                yield path


def version(path):
    answer = subprocess.run([path, "-c", ASK], capture_output=True, text=True)
    return [int(part) for part in answer.stdout.split()] if answer.returncode == 0 else []


newest, path = max(((version(path), path) for path in candidates()), default=([], None))
if newest:
    print(path)
