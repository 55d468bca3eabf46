"""`tripcoil run` changes nothing about a command but its clients."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

GET = "import sys, urllib3; print(urllib3.request('GET', sys.argv[1]).status)"


def test_a_programs_call_is_counted_and_nothing_is_printed(python, server, counted):
    done = python(GET, server.url)
    assert (done.stdout, done.stderr) == ("200\n", "")
    assert counted() == {f"http[{server.url}]": (1, 0)}


@pytest.mark.parametrize(("options", "outcome"), [((), "rejected"), (("--shadow",), "200")])
def test_in_shadow_nothing_is_rejected(python, server, options, outcome):
    program = """
        import sys, urllib3
        try:
            for _ in range(100):
                urllib3.request("GET", sys.argv[1] + "/status/503")
            print(urllib3.request("GET", sys.argv[1]).status)
        except urllib3.exceptions.MaxRetryError:
            print("rejected")
    """
    assert python(program, server.url, options=options).stdout.strip() == outcome


def test_when_disabled_no_library_is_touched(python, monkeypatch):
    program = "import sys, urllib3; print('tripcoil.urllib3' in sys.modules)"
    assert python(program).stdout == "True\n"
    monkeypatch.setenv("TRIPCOIL_DISABLED", "1")
    assert python(program).stdout == "False\n"


@pytest.mark.parametrize("skip", [["urllib3"], ["boto3, URLLIB3,"], ["urllib3", "--skip", "redis"]])
def test_libraries_can_be_skipped(python, server, counted, skip):
    python(GET, server.url, options=["--store", "store", "--skip", *skip])
    assert counted() == {}


def test_the_arguments_the_path_and_the_input_are_the_commands(python, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "mine")
    program = "import sys; print(sys.argv, sys.path, sys.flags, sys.modules.get('sitecustomize'))"
    words = ["--", "--store", "-h", "", "a b", "redis://:secret@host"]
    assert python(program, *words).stdout == python(program, *words, alone=True).stdout
    assert python("print(input())", input="typed\n").stdout == "typed\n"


def test_the_two_dashes_can_be_left_out(launcher):
    assert subprocess.check_output([*launcher, "echo", "--shadow", "--"]) == b"--shadow --\n"


def test_the_process_its_descriptors_and_its_status_are_the_commands(launcher):
    reading, writing = os.pipe()
    script = "echo $$ $(ls /proc/$$/fd) $(grep -E 'Sig(Ign|Blk)' /proc/$$/status); exit 7"
    seen = []
    for before in ([], [*launcher, "--"]):
        command = [*before, "sh", "-c", script]
        with subprocess.Popen(command, pass_fds=[writing], stdout=subprocess.PIPE) as process:
            pid, *rest = process.stdout.read().split()
        assert (int(pid), process.returncode) == (process.pid, 7)
        seen.append([word for word in rest if word not in (b"3", b"4")])  # the shell's own pipes
    os.close(reading), os.close(writing)
    assert seen[0] == seen[1]


def test_a_signal_ends_it_as_it_would_the_command(launch):
    done = launch(sys.executable, "-c", "import os; os.kill(os.getpid(), 15)")
    assert done.returncode == -signal.SIGTERM


def test_a_closed_stderr_stays_closed(launcher):
    command = ["sh", "-c", '"$@" 2>&-', "sh", *launcher, sys.executable, "-c"]
    assert subprocess.check_output([*command, "import sys; print(sys.stderr)"]) == b"None\n"


@pytest.mark.parametrize(
    ("options", "command", "status", "words"),
    [
        ((), ["no-such-command"], 127, "cannot run no-such-command: No such file"),
        ((), ["./tmp"], 126, "cannot run ./tmp: Permission denied"),
        ((), ["URL=redis://:secret@host", "true"], 127, "cannot run ***"),
        ((), [], 2, "give COMMAND"),
        (("--skip", "reqests"), ["true"], 2, "cannot skip 'reqests'"),
        (("--store", "missing/store"), ["true"], 1, "missing/store"),
        (("--store", "redis://:secret@host"), ["true"], 2, "a store's path"),
    ],
)
def test_a_mistake_is_named(launch, options, command, status, words):
    done = launch(*command, options=options)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert "secret" not in done.stderr


@pytest.mark.parametrize("ending", ["", "raise KeyError('broken')", "import no_such_module"])
def test_the_programs_sitecustomize_runs_as_without(python, server, counted, monkeypatch, ending):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(f"print('mine', __name__)\nmark = 1\n{ending}")
    program = f"{GET}; print(getattr(sys.modules.get('sitecustomize'), 'mark', None))"
    before = ["sh", "-c", 'PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}site" exec "$@"', "sh"]
    before.append(sys.executable)
    guarded = python(program, server.url, before=before)
    alone = python(program, server.url, before=before, alone=True)
    assert (guarded.stdout, guarded.stderr) == (alone.stdout, alone.stderr)
    assert guarded.stdout.startswith("mine sitecustomize\n200")
    assert counted() == {f"http[{server.url}]": (1, 0)}


def test_children_of_every_kind_share_the_store(python, server, counted):
    program = f"""
        import multiprocessing, os, subprocess, sys

        def get(url):
            import urllib3
            urllib3.request("GET", url)

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=get, args=sys.argv[1:])
                child.start()
                child.join()
            os.chdir("/")
            again = [sys.executable, "-c", {GET!r}, sys.argv[1]]
            subprocess.run(["sh", "-c", '"$@"', "sh", *again], check=True)
            os.execv(sys.executable, again)
    """
    assert python(program, server.url).stderr == ""
    assert counted() == {f"http[{server.url}]": (5, 0)}


def test_one_run_inside_another_counts_once(python, launcher, server, counted):
    python(GET, server.url, before=[*launcher, "--", sys.executable])
    assert counted() == {f"http[{server.url}]": (1, 0)}


def test_a_process_that_cannot_open_the_store_has_breakers_of_its_own(python, server):
    program = f"{GET}; import tripcoil; tripcoil.Breaker('own'); print(len(tripcoil.breakers()))"
    before = ["env", "TRIPCOIL_STORE=/missing/store", sys.executable]
    done = python(program, server.url, before=before)
    assert done.stdout.split()[0] == "200"
    assert re.fullmatch("tripcoil: this process shares no breakers: .*/missing/.*\n", done.stderr)


@pytest.fixture
def other_python():
    """A virtual environment that has urllib3 and nothing else."""
    venv.create("other")
    packages = next(Path("other/lib").glob("*/site-packages"))
    (packages / "urllib3").symlink_to(Path(sysconfig.get_path("purelib"), "urllib3"))
    return packages, ["other/bin/python"]


def test_another_environment_is_guarded_and_sees_none_of_ours(
    python, other_python, server, counted
):
    program = f"{GET}; import importlib.util; print(importlib.util.find_spec('requests'))"
    done = python(program, server.url, before=other_python[1])
    assert (done.stdout, done.stderr) == ("200\nNone\n", "")
    assert counted() == {f"http[{server.url}]": (1, 0)}


def test_a_python_that_cannot_load_it_says_so_if_it_has_a_client(python, other_python, server):
    packages, before = other_python
    (packages / "tripcoil.py").write_text("raise ImportError('built for another Python')")
    assert python("import json", before=before).stderr == ""
    done = python(GET, server.url, before=before)
    assert done.stdout == "200\n"
    assert re.fullmatch("tripcoil: .* runs unguarded; .*built for another Python.\n", done.stderr)


@pytest.mark.parametrize(
    ("options", "blamed"),
    [("-I", "-I"), ("-uE", "-E"), ("-X utf8 -W ignore -S", "-S"), ("-Wignore::ImportWarning", "")],
)
def test_an_isolated_python_runs_with_a_warning(python, options, blamed):
    done = python("print('ran')", "-I", before=[sys.executable, *options.split()])
    assert done.stdout == "ran\n"
    assert "".join(re.findall("Python's (..) leaves this command unguarded", done.stderr)) == blamed


def test_so_does_a_script_whose_first_line_isolates_it(launch):
    Path("script").write_text(f"#!{sys.executable} -sE\nprint('ran')")
    Path("script").chmod(0o755)
    done = launch("./script")
    assert (done.stdout, "Python's -E leaves" in done.stderr) == ("ran\n", True)


def announced(done):
    return Path(re.search("the store is (.*)", done.stderr)[1])


def test_each_working_folder_has_a_private_store(python, launch, server, counted):
    first, second = (announced(python(GET, server.url, options=(), umask=0)) for _ in range(2))
    assert first == second != announced(launch("true", options=(), cwd="tmp"))
    assert first.parent.stat().st_mode & 0o777 == 0o700
    assert counted(first) == {f"http[{server.url}]": (2, 0)}


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="this host has no systemd")
def test_the_default_store_outlasts_the_cleaning_of_old_files(launch, tmp_path):
    store = announced(launch("true", options=()))
    store.with_name("other").touch()
    rule = f"e {tmp_path}/tmp - - - 0"
    subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=rule, text=True, check=True)
    assert list(store.parent.glob("*")) == [store]


@pytest.mark.parametrize("options", [(), ("--store", "missing/store")])
def test_switched_off_it_needs_no_store(python, server, monkeypatch, options):
    monkeypatch.setenv("TRIPCOIL_DISABLED", "1")
    monkeypatch.setenv("TRIPCOIL_STORE", "missing/store")
    done = python(GET, server.url, options=options)
    assert done.stdout == "200\n"
    assert done.stderr.startswith("tripcoil: TRIPCOIL_DISABLED is on")


def test_the_environments_store_is_the_default(python, server, counted, monkeypatch):
    monkeypatch.setenv("TRIPCOIL_STORE", "chosen")
    assert python(GET, server.url, options=()).stderr == ""
    assert counted("chosen") == {f"http[{server.url}]": (1, 0)}


@pytest.mark.parametrize("flaw", ["link", "file", "writable", "another's"])
def test_a_folder_that_is_not_ours_alone_is_left_alone(launch, tmp_path, flaw):
    folder, elsewhere = tmp_path / f"tmp/tripcoil-{os.geteuid()}", tmp_path / "elsewhere"
    elsewhere.mkdir(0o700)
    if flaw == "link":
        folder.symlink_to(elsewhere)
    elif flaw == "file":
        folder.touch()
    elif flaw == "writable":
        elsewhere = elsewhere.rename(folder)
        folder.chmod(0o777)
    elif os.geteuid() == 0:
        elsewhere = elsewhere.rename(folder)
        os.chown(folder, 12345, 12345)
    else:
        pytest.skip("only root can give a folder away")
    done = launch("true", options=())
    assert (done.returncode, "is not this user's alone" in done.stderr) == (0, True)
    assert announced(done).parent.stat().st_mode & 0o777 == 0o700
    assert not any(elsewhere.iterdir())
