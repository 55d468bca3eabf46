import subprocess

from tripcoil import Store


def test_every_breaker_in_the_file_is_reported(cli, make):
    make("search", successes=3, failures=1)
    make("payments").force_open()
    lines = cli("metrics", "store").stdout.splitlines()
    assert 'tripcoil_calls_total{breaker="search",outcome="success"} 3' in lines
    assert 'tripcoil_state{breaker="payments",state="forced_open"} 1' in lines


def test_promtool_accepts_the_text_whatever_the_names(cli, make, awkward_names):
    for name in awkward_names:
        make(name, slow_call=1).trip()
    with cli.start("metrics", "store") as command:
        check = subprocess.run(["promtool", "check", "metrics"], stdin=command.stdout)
    assert command.returncode == 0
    assert check.returncode == 0


def test_an_empty_store_has_no_metrics(cli):
    Store("store")
    assert cli("metrics", "store").stdout == ""
