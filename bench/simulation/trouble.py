"""Kinds of trouble beyond the standard ones."""

import math
from dataclasses import replace

from simulation.shapes import (
    AMPLE,
    Family,
    Uniform,
    always,
    during,
    lasting,
    lognormal,
    stretched,
    varying,
)
from simulation.world import Scenario


def _failures(s: Scenario, uniform: Uniform) -> dict[str, Scenario]:
    n, length, period = s.normal, s.stop - s.start, uniform(4, 16)
    outage, hang = during(s, errors=1), during(s, hangs=1)
    slower = {"latency": 4 * n.latency, "slots": 4 * n.slots}
    return {
        "born_in_outage": replace(outage, start=0),
        "born_in_hang": replace(hang, start=0),
        "flapping": varying(s, lambda t: {"errors": t % period < period / 2}),
        "slow_failures": replace(outage, error_time=uniform(1, 8)),
        "cancelled_hang": replace(hang, cancel_on_timeout=True),
        "slow_degradation": varying(s, lambda t: {"latency": n.latency * (1 + 4 * t / length)}),
        "mild_overload": during(s, rate=n.slots / n.latency * uniform(1.03, 1.25)),
        "noisy_outage": during(always(s, errors=0.3), errors=1),
        "fan_out_outage": replace(during(always(s, slots=AMPLE), errors=1), fan_out=30),
        "slower_after": replace(
            varying(s, lambda t: {"errors": 1} if t < length else slower), stop=s.end
        ),
    }


def _shortages(s: Scenario, uniform: Uniform) -> dict[str, Scenario]:
    n, period = s.normal, uniform(15, 30)

    def serving(share: float) -> dict[str, float]:
        slots = math.ceil(share * n.rate * n.latency)
        return {"slots": slots, "latency": slots / (share * n.rate)}

    half = serving(uniform(0.3, 0.7))
    series: list[dict[str, float]] = [
        {"errors": 0.5},
        {},
        half,
        half,
        {},
        {"errors": 1},
        {},
        {"hangs": 1},
        {},
        {"errors": 1},
    ]
    brownout, hang = during(s, **half), during(s, hangs=1)
    return {
        "born_in_brownout": replace(brownout, start=0),
        "born_cold": replace(s, start=0, stop=0, warm_up=uniform(15, 30)),
        "deep_brownout": during(s, **serving(uniform(0.08, 0.2))),
        "slower_brownout": during(s, latency=n.latency * uniform(3, 5)),
        "noisy_brownout": during(always(s, errors=0.15), **half),
        "varied_brownout": replace(brownout, work=lognormal(1.1), timeout=2 * s.timeout),
        "cancelled_brownout": replace(brownout, cancel_on_timeout=True),
        "hasty_brownout": replace(brownout, timeout=n.latency * uniform(4, 6)),
        "patient_brownout": replace(brownout, timeout=n.latency * uniform(60, 150)),
        "repeated_brownout": varying(s, lambda t: half if t % period < period / 2 else {}),
        "one_after_another": lasting(
            varying(s, lambda t: series[int(t / 6) % len(series)]), 6 * len(series)
        ),
        "sinking_brownout": varying(
            s, lambda t: {"latency": n.latency * min(8, 1 + t / n.latency / period)}
        ),
        "stalling_brownout": replace(
            brownout, resumes=lambda t: t + (-t % 2 if -t % 2 < 3 * n.latency else 0)
        ),
        "shared_brownout": replace(brownout, shares=True),
        "shared_spike": replace(during(s, rate=2 * n.slots / n.latency), shares=True),
        "tenfold_spike": lasting(during(s, rate=10 * n.rate), 15),
        "sixfold_spike": lasting(during(s, rate=6 * n.rate), 15),
        "hang_after_pause": replace(hang, timeout=3, resumes=lambda t: 12 if 9.5 < t < 12 else t),
        "slow_hang": during(stretched(s, n.rate / 2), hangs=1),
        "hang_of_few_workers": replace(during(always(s, rate=2 / n.latency), hangs=1), workers=6),
        "cold_after_hang": replace(lasting(hang, 15), warm_up=uniform(15, 30)),
    }


FAMILIES: tuple[Family, ...] = (_failures, _shortages)
