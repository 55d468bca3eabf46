"""`tripcoil set` and `unset`, on workers that are running."""

import contextlib
import json
import subprocess
import sys

import pytest

from tripcoil import Group, Pool
from tripcoil._cli.sampling import Monitor


def status(cli, name):
    return json.loads(cli("status", "store", name, "--json").stdout)


def test_an_override_reaches_running_and_later_workers_until_it_is_unset(cli, make):
    worker = make("payments", successes=3)
    done = cli("set", "store", "payments", "failure_threshold=2", "cooldown=5")
    assert "cooldown: 600 -> 5" in done.stdout
    worker.acquire().fail()
    worker.acquire().fail()
    assert worker.stats().retry_after is None or worker.stats().retry_after <= 5
    assert worker.stats().opened == 1
    assert make("payments").settings["cooldown"] == 5
    assert status(cli, "payments")["overrides"] == {"failure_threshold": 2, "cooldown": 5}
    assert "override of payments: failure_threshold=2 cooldown=5" in cli("status", "store").stdout
    assert 'tripcoil_overridden_settings{breaker="payments"} 2' in cli("metrics", "store").stdout

    cli("unset", "store", "payments", "cooldown")
    assert (worker.settings["cooldown"], worker.settings["failure_threshold"]) == (600, 2)
    cli("unset", "store", "payments", "cooldown", status=4)
    cli("unset", "store", "payments")
    assert worker.settings["failure_threshold"] is None
    assert "overridden_settings" not in cli("metrics", "store").stdout
    assert [(each.reason, each.cause) for each in worker.history() if "set" in each.reason] == [
        ("set", "failure_threshold=2 cooldown=5"),
        ("unset", "cooldown"),
        ("unset", "failure_threshold"),
    ]


def test_values_read_as_people_type_them(cli, make):
    worker = make("payments", max_concurrent=3)
    typed = "failure_rate=25% jitter=.5 cooldown=2m slow_call=250ms max_concurrent=off shadow=True"
    cli("set", "store", "payments", *typed.split())
    values = [worker.settings[word.partition("=")[0]] for word in typed.split()]
    assert values == [0.25, 0.5, 120, 0.25, None, True]


def test_a_duration_reads_as_status_writes_it(cli, make):
    worker = make("payments")
    cli("set", "store", "payments", "cooldown=1m30s", "cooldown_max=2h05m", "ramp=5sec")
    assert [worker.settings[key] for key in ("cooldown", "cooldown_max", "ramp")] == [90, 7500, 5]
    cli("trip", "store", "payments", "--seconds", "2h")
    assert 3600 < worker.stats().retry_after <= 7200


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("coldown=5", "did you mean cooldown?"),
        ("cooldown=soon", "cooldown must be a number of seconds"),
        ("cooldown=50%", "cooldown must be a number of seconds"),
        ("max_concurrent=200%", "max_concurrent must be a whole number"),
        ("failure_rate=150%", "at most 1, not '150%'"),
        ("failure_rate=50", "did you mean 0.5?"),
        ("min_calls=3s", "min_calls must be a whole number from 1 to 1000000000, not 3s"),
        ("probe_tolerance=2", "must be less than probes=2"),
        ("cooldown=off", "not off"),
        ("cooldown", "has no value"),
        ("errors=on", "errors cannot be changed"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(cli, make, word, cause):
    worker = make("payments")
    assert cause in cli("set", "store", "payments", "probes=2", word, status=2).stderr
    assert worker.settings["probes"] == 1


def test_a_wrong_name_is_refused(cli, make):
    make("payments")
    assert "did you mean" in cli("set", "store", "payment", "probes=2", status=3).stderr
    cli("unset", "store", "payment", status=3)


def test_a_forgotten_file_is_pointed_out(cli):
    assert "give FILE and NAME" in cli("set", "payments", "probes=2", status=2).stderr


def test_a_group_is_suggested_and_told_from_its_members(cli, make):
    make("tenants[acme]")
    assert 'did you mean "tenants"' in cli("set", "store", "tenant", "probes=2", status=3).stderr
    assert 'members, such as "tenants[acme]"' in cli("remove", "store", "tenants", status=3).stderr


def test_unset_names_the_overrides_that_remain(cli, make):
    make("tenants[acme]")
    make("other")
    for name in ("tenants", "tenants[acme]", "other"):
        cli("set", "store", name, "shadow=on")
    assert cli("unset", "store", "tenants").stdout.splitlines() == [
        "tenants (1 member): no overrides",
        "  remaining override of tenants[acme]: shadow=True",
    ]


def test_a_group_or_a_pool_is_set_at_once(cli):
    group, pool = Group("tenants", store="store"), Pool("api", ["a", "b"], store="store")
    group["old"].force_open()
    assert "tenants (1 member)" in cli("set", "store", "tenants", "shadow=on").stdout
    assert group["old"].call(int, "1") == 1
    assert group["new"].settings["shadow"] is True
    assert "unset tenants" in cli("unset", "store", "tenants[old]", status=4).stderr

    for host in ("api[a]", "api[b]"):
        cli("force-open", "store", host)
    cli("set", "store", "api", "shadow=on")
    pool.acquire().succeed()


@pytest.fixture
def other_worker(cli):
    """Starts a process that has the breaker "payments", with these settings."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            script = (
                f"import tripcoil; b = tripcoil.Breaker('payments', store='store', **{settings})"
            )
            command = [sys.executable, "-c", f"{script}; print(flush=True); open(0).read()"]
            pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(command, **pipes))
            process.stdout.readline()
            return process

        yield start


def test_status_shows_what_running_workers_have_and_when_they_disagree(cli, other_worker):
    other_worker(probes=3), other_worker(probes=3), other_worker(probes=9).communicate()
    assert status(cli, "payments")["settings"]["probes"] == 3
    cli("set", "store", "payments", "probe_tolerance=2")
    other_worker(probes=2)
    text = cli("status", "store", "payments").stdout
    assert "disagree: some have probes=2, not 3" in text
    assert "ignore an override: for some, probe_tolerance=2 must be less than probes=2" in text
    assert [each["handles"] for each in status(cli, "payments")["variants"]] == [2, 1]


def test_an_override_that_an_unset_leaves_without_effect_is_loud(cli, make):
    worker = make("payments")
    cli("set", "store", "payments", "probes=3", "probe_tolerance=2", "max_concurrent=5")
    complaint = "not every override of payments is in force: probe_tolerance=2"
    assert complaint in cli("unset", "store", "payments", "probes").stderr
    assert complaint in cli("set", "store", "payments", "shadow=on", status=4).stderr
    assert (worker.settings["max_concurrent"], worker.settings["shadow"]) == (5, True)
    assert status(cli, "payments")["ignored_overrides"] == 1
    assert "IGNORED" in cli("status", "store").stdout
    assert "workers of payments ignore an override" in Monitor("store").problem
    assert cli("unset", "store", "payments", "probe_tolerance").stderr == ""
    assert Monitor("store").problem is None
