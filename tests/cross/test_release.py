"""The last release's manual runs against today's code. It needs `make build-release`."""

import subprocess
from pathlib import Path

import pytest

from .test_docs import BLOCK, INTERPRETERS

RELEASE = Path(__file__).parents[2] / "build/release-0.2.0"

# What the changelog tells of: the self-tuning rule waits for a longer run of failures.
STEPS = {"for _ in range(6):\n    try:": "for _ in range(16):\n    try:"}


@pytest.mark.parametrize(
    ("language", "command"),
    [(language, command) for language, commands in INTERPRETERS.items() for command in commands],
    ids=lambda value: value if isinstance(value, str) else Path(value[0]).name,
)
def test_its_pages_run(language, command, tmp_path):
    ran, failures = 0, {}
    for page in [RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))]:
        blocks = BLOCK.findall(page.read_text())
        if code := "\n".join(body for file, kind, body in blocks if kind == language and not file):
            for old, new in STEPS.items():
                code = code.replace(old, new)
            folder = tmp_path / page.name
            folder.mkdir()
            (folder / "example").write_text(code)
            done = subprocess.run([*command, "example"], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                failures[page.name] = done.stderr
            ran += 1
    assert not failures
    assert ran >= 4
