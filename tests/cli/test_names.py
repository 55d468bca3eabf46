"""Mistyped names, and names that a terminal or a parser could take for something else."""

import json
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tripcoil import Store
from tripcoil._core import metrics_text


def harmless(text):
    return text.replace("\n", "").isprintable()


@pytest.mark.parametrize("command", ["status", "trip", "force-open", "disable", "reset"])
def test_a_mistyped_name_gets_a_suggestion_and_makes_no_breaker(cli, make, command):
    payments = make("payments")
    done = cli(command, "store", "paymnets", status=3)
    assert 'no breaker named "paymnets"; did you mean "payments"?' in done.stderr
    assert (Store("store").names(), payments.state) == (["payments"], "closed")


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("GITHUB API", '"GitHub API"'),
        ("eu.ex", '"backends[https://eu.example:443]"'),
        ("zzz", "status lists them"),
    ],
)
def test_suggestions_allow_for_case_and_for_part_of_a_name(cli, make, typed, hint):
    make("GitHub API")
    make("backends[https://eu.example:443]")
    assert hint in cli("status", "store", typed, status=3).stderr


@pytest.mark.parametrize("name", ["", "x" * 256, b"\xff"])
def test_a_name_that_no_breaker_can_have_is_a_usage_error(cli, make, name):
    make("payments")
    assert "name must" in cli("trip", "store", name, status=2).stderr.lower()


@pytest.mark.parametrize(
    "name", ["-v", "--json", "--", "-", "me@example", "a[http://u@h]", "é" * 127]
)
def test_any_name_can_follow_two_dashes(cli, make, name):
    breaker = make(name)
    cli("trip", "store", "--", name)
    assert breaker.state == "open"
    assert json.loads(cli("status", "--json", "--", "store", name).stdout)["name"] == name


def test_no_command_prints_a_control_character(cli, make, awkward_names):
    for name in awkward_names:
        make(name)
    listing = cli("status", "store").stdout
    assert harmless(listing)
    assert len(listing.splitlines()) == 1 + len(awkward_names)
    assert r'"two\nlines\x0d"' in listing
    assert '" padded "' in listing
    assert "  支払い\n" in listing

    escape = awkward_names[0]
    assert harmless(cli("status", "store", escape).stdout)
    assert harmless(cli("force-open", "store", escape).stdout)
    assert harmless(cli("trip", "store", escape, status=4).stderr)
    assert harmless(cli("status", "store", escape + "?", status=3).stderr)
    assert harmless(cli("status", escape, status=1).stderr)


def test_json_gives_names_back_exactly(cli, make, awkward_names):
    for name in awkward_names:
        make(name)
    text = cli("status", "store", "--json").stdout
    assert harmless(text)
    assert [status["name"] for status in json.loads(text)] == sorted(awkward_names)


def test_metrics_give_names_back_exactly(cli, make, awkward_names):
    breakers = [make(name) for name in awkward_names]
    with open("metrics", "wb") as file:
        cli("metrics", "store", env={"PYTHONIOENCODING": "ascii"}, stdout=file)
    text = Path("metrics").read_bytes().decode()
    assert text == metrics_text(breakers)
    labels = {
        sample.labels["breaker"]
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert labels == set(awkward_names)


def test_a_name_that_the_locale_cannot_show_is_escaped(cli, make):
    make("支払い")
    assert r"\u652f" in cli("status", "store", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_a_path_need_not_be_utf8(cli, make, tmp_path):
    make("payments")
    path = (tmp_path / "store").rename(tmp_path / "caf\udce9")
    assert "payments" in cli("status", path).stdout
    assert harmless(cli("status", path, "search", status=3).stderr)
