"""A quick form of `make bench-decisions`. The floors allow for how few seeds it has."""

import logging
import sys
from pathlib import Path
from statistics import fmean

import pytest

sys.path.append(str(Path(__file__).parents[2] / "bench"))

from simulation.scenarios import HARMFUL, HARMLESS, MORE_TROUBLE, ODD
from simulation.scores import measure
from situations import SITUATIONS

SEEDS = (1, 2, 3)
# Calls of many seconds at the rate of earlier quick ones cannot be told from a slow dependency.
NEED_SLOW_CALL = ("polls_go_quiet", "thirtyfold_shift")


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "tripcoil")


def default(name, seeds=SEEDS, **settings):
    return measure(name, seeds, {"default": settings})["default"]


@pytest.mark.parametrize("name", SITUATIONS)
def test_a_situation_is_within_its_bounds(name):
    situation = SITUATIONS[name]
    assert situation.least <= situation.worst([2]) <= situation.most


def test_trouble_costs_few_good_calls_and_little_harm():
    scores = [default(name, range(1, 7)) for name in HARMFUL]
    assert fmean(score.goodput for score in scores) >= 0.96
    assert min(score.goodput for score in scores) >= 0.88
    assert fmean(score.avoided for score in scores) >= 0.85


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_traffic_is_let_through(name):
    assert default(name).goodput >= 0.999


@pytest.mark.parametrize("name", ODD)
def test_odd_traffic_is_let_through(name):
    settings = {"adaptive": True, "slow_call": 120} if name in NEED_SLOW_CALL else {}
    floor = 0.95 if name == "failed_batches" else 0.99  # twenty failures at once are a run
    assert default(name, SEEDS[:1], **settings).goodput >= floor


@pytest.mark.parametrize("name", MORE_TROUBLE)
def test_other_trouble(name):
    score = default(name, SEEDS[:1])
    # A spike's queue is harmless until its first timeout, and by then it is long.
    assert score.goodput >= (0.75 if name.endswith("spike") else 0.85)
    assert score.avoided >= 0.55


@pytest.mark.parametrize(
    ("name", "floor"), [("outage_16", 0.95), ("brownout_16", 0.85), ("cold_recovery_16", 0.75)]
)
def test_clients_that_share_nothing(name, floor):
    assert default(name).goodput >= floor


def test_the_simulation_tells_a_poor_policy_from_a_good_one():
    scores = measure("partial", SEEDS[:1], {"none": None, "fixed": {"failure_threshold": 5}})
    assert scores["none"].goodput == pytest.approx(1, abs=0.001)
    assert scores["fixed"].goodput < 0.9
