"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order as one program for each language. A block marked `<!-- from FILE -->`
needs a server: it must stand in that file, which another test runs.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(?:<!-- from (\S+) -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"python": [[sys.executable, "-W", "error"]], "lua": [["lua5.4"], ["luajit"]]}


def programs():
    for page in PAGES:
        blocks = BLOCK.findall(page.read_text())
        for language, commands in INTERPRETERS.items():
            code = "\n".join(body for file, kind, body in blocks if kind == language and not file)
            for command in commands if code else []:
                yield pytest.param(command, code, id=f"{page.name}-{Path(command[0]).name}")


@pytest.mark.parametrize(("command", "code"), list(programs()))
def test_examples_run(command, code, tmp_path):
    (tmp_path / "example").write_text(code)
    done = subprocess.run([*command, "example"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_excerpts_stand_in_their_files(page):
    for file, _, body in BLOCK.findall(page.read_text()):
        if file:
            lines = map(str.strip, (ROOT / file).read_text().splitlines())
            for line in filter(None, map(str.strip, body.splitlines())):
                assert line in lines, f"not in {file}, or out of order"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    pages = ROOT.glob("docs/*.md")
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
