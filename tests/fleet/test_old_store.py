"""An agent that starts before the workers of an earlier release have been replaced."""

import os
import subprocess
import sys
from pathlib import Path

from tripcoil import Breaker

from ..servers import wait_for

RELEASE = Path(sys.prefix) / "release-0.2.0"  # from `make build-release`
WORKER = """
import tripcoil
api = tripcoil.Breaker("api", store="store")
print(tripcoil.__version__, flush=True)
open(0).read()
"""


def test_it_waits_for_the_new_workers_file(server, fleet, tmp_path):
    pipes = {"cwd": tmp_path, "text": True, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    released = os.environ | {"PYTHONPATH": str(RELEASE)}
    command = [sys.executable, "-m", "tripcoil", "sync", "store", "--redis", server.url]
    with subprocess.Popen([sys.executable, "-c", WORKER], env=released, **pipes) as old:
        assert old.stdout.readline() == "0.2.0\n"
        with subprocess.Popen(command, stderr=subprocess.STDOUT, **pipes) as agent:
            try:
                assert "waiting to serve" in agent.stdout.readline()
                new = Breaker("api", store=tmp_path / "store")
                wait_for(fleet.names)
                fleet.force_open("api")
                wait_for(lambda: new.state == "forced_open")
            finally:
                agent.terminate()
    assert agent.returncode == 0
