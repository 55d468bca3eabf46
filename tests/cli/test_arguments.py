"""Help, usage errors, and the choice between a file and a fleet."""

import subprocess
import sys

import pytest

import tripcoil

from ..servers import refusing_port

COMMANDS = ["status", "top", "metrics", "trip", "force-open", "disable", "reset", "sync"]


@pytest.fixture
def url():
    """A URL with a password, at a port of this test's that refuses connections."""
    with refusing_port() as port:
        yield f"redis://operator:hunter2@127.0.0.1:{port}"


def test_the_help_lists_the_commands_and_the_exit_statuses(cli):
    text = cli("--help").stdout
    assert set(COMMANDS) <= set(text.split())
    assert "exit status" in text


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_which_keeps_the_environment_to_itself(cli, command, url):
    text = cli(command, "--help", env={"TRIPCOIL_REDIS_URL": url}).stdout
    assert text.startswith(f"usage: tripcoil {command} ")
    assert "hunter2" not in text


def test_the_module_is_the_same_command(cli):
    module = subprocess.check_output([sys.executable, "-m", "tripcoil", "--version"], text=True)
    assert module == cli("--version").stdout == f"tripcoil {tripcoil.__version__}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("stats store", "invalid choice"),
        ("status", "give FILE, --redis URL or --fleet"),
        ("status store a b", "too many arguments"),
        ("status store --jso", "unknown option '--jso'"),
        ("trip store", "give FILE and NAME"),
        ("trip payments", "give FILE and NAME"),
        ("trip --fleet", "give NAME"),
        ("trip --fleet store payments", "not both"),
        ("trip --redis payments", "needs a URL"),
        ("trip store payments --namespace shop", "--namespace needs"),
        ("reset store payments --seconds 5", "unknown option '--seconds'"),
        ("top store --interval 0", "--interval must be from 0.1"),
        ("top store --interval nan", "--interval must be from 0.1"),
    ],
)
def test_a_usage_error_says_what_is_wrong(cli, url, line, message):
    assert message in cli(*line.split(), status=2, env={"TRIPCOIL_REDIS_URL": url}).stderr


def test_the_environment_alone_never_selects_the_fleet(cli, make, url):
    payments = make("payments")
    cli("trip", "store", "payments", env={"TRIPCOIL_REDIS_URL": url})
    assert payments.state == "open"


def test_there_is_no_default_url(cli):
    assert "TRIPCOIL_REDIS_URL" in cli("status", "--fleet", status=2).stderr


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("status --redis {url}", 1),
        ("status --redis={url}", 1),
        ("trip --fleet payments", 1),
        ("{url}", 2),
        ("--redis {url} status", 2),
        ("status --reddis {url}", 2),
        ("status --reddis={url}", 2),
        ("status -u{url}", 2),
        ("status --fleet={url}", 2),
        ("status {url}", 2),
        ("status store {url}", 3),
        ("status store payments {url}", 2),
        ("status store {url}/" + "0" * 255, 2),
        ("status --fleet --password hunter2", 2),
        ("status --redis operator:hunter2@host", 2),
        ("status unix:///nowhere?password=hunter2", 2),
        ("trip store payments --seconds {url}", 2),
        ("metrics {url}", 2),
        ("top store --redis {url}", 2),
        ("sync {url}", 2),
        ("sync store --interval {url}", 2),
    ],
)
def test_a_password_is_never_repeated(cli, make, url, line, status):
    make("payments")
    done = cli(*line.format(url=url).split(), status=status, env={"TRIPCOIL_REDIS_URL": url})
    assert done.stderr
    assert "hunter2" not in done.stdout + done.stderr
