"""Each way of installing gives a package that works outside the checkout, without Lua."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

CHECK = """
import sys
import tripcoil
from importlib import metadata, resources

assert tripcoil.__file__.startswith(sys.prefix)
assert tripcoil.breaker(int)("7") == 7
assert metadata.version("tripcoil") == tripcoil.__version__
assert all("extra ==" in requirement for requirement in metadata.requires("tripcoil"))
assert all((resources.files(tripcoil) / name).is_file() for name in ("py.typed", "_core.pyi"))
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module", autouse=True)
def quick_compiler():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0")
        yield


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A copy of the sources, since building writes into them."""
    copy = tmp_path_factory.mktemp("sources") / "tripcoil"
    built = shutil.ignore_patterns(".*", "build", "dist", "*.so", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, copy, ignore=built)


@pytest.fixture(scope="module")
def git_url(directory):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    run("git", "init", cwd=directory)
    run("git", "add", ".", ":!build", cwd=directory)
    run("git", *identity, "commit", "--no-verify", "--message=Sources", cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.fixture(scope="module")
def distributions(directory, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=directory)
    return folder


@pytest.fixture
def sdist(distributions):
    return next(distributions.glob("*.tar.gz"))


@pytest.fixture
def wheel(distributions):
    return next(distributions.glob("*.whl"))


@pytest.mark.parametrize("source", ["directory", "git_url", "sdist", "wheel"])
def test_pip_installs_it(source, request, tmp_path):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", request.getfixturevalue(source), cwd=tmp_path)
    run(python, "-I", "-c", CHECK, cwd=tmp_path)


def test_the_package_imports_only_the_standard_library(run_python):
    program = """
        import sys
        before = set(sys.modules)
        import tripcoil
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert run_python(program) == "tripcoil"
