"""Ctrl-C closes the root in order, in a real process."""

import signal
import subprocess
import sys

import pytest

import statesman_actors as sa
from tests.hosts.interrupted import HOSTS
from tests.living.domain import Add, account


@pytest.mark.parametrize("host", HOSTS)
def test_ctrl_c_closes_the_root_without_a_warning(request, shared, host):
    command = [sys.executable, "-X", "dev", "-m", "tests.hosts.interrupted", host, shared.location]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=request.config.rootpath, **pipes) as child:
        assert child.stdout.readline() == "ready\n"
        child.send_signal(signal.SIGINT)
        try:
            out, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    errors = [line for line in errors.splitlines() if not line.startswith("Executing <")]  # slowly
    assert (child.returncode, errors) == (0, [])
    with sa.open_portal("app", [account], shared.provider()) as portal:  # the claim is released
        stored = portal.call(portal.root.handle(account, "a").dispatch, Add(0)).value
    # In a thread, Ctrl-C may strike just after a write has returned.
    assert stored - int(out) in ((0, 1) if "portal" in host else (0,))
