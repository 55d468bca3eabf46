import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples/demo/run.py"


def test_every_language_opens_falls_back_probes_and_closes():
    output = subprocess.check_output([sys.executable, DEMO], stderr=subprocess.STDOUT, text=True)
    _, *runs = re.split(r"== .* ==", output)
    assert len(runs) == 3
    for run in runs:
        assert re.findall(r"(?:->|to) (\w+) \(", run) == [
            "open",
            "half_open",
            "open",
            "half_open",
            "closed",
        ]
        assert (run.count("fresh price"), run.count("failed: HTTP")) == (4, 4)
        assert "fallback" in run
