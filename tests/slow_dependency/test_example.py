"""The example in short, judged by what it counts and not by how fast the machine is."""

import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parents[2] / "examples/slow_dependency/compare.py"


def test_each_guard_is_run_reported_and_drawn(tmp_path):
    picture = tmp_path / "picture.png"
    command = [sys.executable, RUN, "--seconds", "1", "2", "1", "--picture", picture]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)

    rows = {line[:16].strip(): line.split()[-2:] for line in done.stdout.splitlines()[2:6]}
    assert list(rows) == ["no breaker", "circuitbreaker", "tripcoil", "with slow_call"]
    assert [answered for answered, _ in rows.values()] == ["400/400"] * 4
    assert int(rows["with slow_call"][1]) <= 20
    assert "Traceback" not in done.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")
