"""The load that a fleet puts on Redis, and how soon its trip opens every host.

Each simulated host is a real agent over real breakers; all share one process and one connection.
"""

import argparse
import logging
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from redis import Redis

from tripcoil import Breaker, CircuitOpenError, State
from tripcoil._fleet import DEFAULT_INTERVAL
from tripcoil._fleet.agent import Agent
from tripcoil._fleet.connection import Link
from tripcoil._fleet.keys import Keys
from tripcoil._fleet.operator import Fleet
from tripcoil._fleet.scripts import Scripts
from tripcoil._fleet.timing import Timing
from tripcoil.fleet import Sync

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests import servers

WINDOW = 10
PROJECTED_HOSTS = 1000


class Traffic(NamedTuple):
    label: str
    busy: float = 1  # the share of breakers that have calls
    calls: int = 1  # on each of them, at each exchange
    failing: float = 0
    tripped: bool = False
    fills: bool = False  # rows take a whole window to reach their length


TRAFFIC = [
    Traffic("all idle", busy=0),
    Traffic("a tenth busy", busy=0.1, fills=True),
    Traffic("all busy, 4 calls/s", fills=True),
    Traffic("all busy, 40 calls/s", calls=10),
    Traffic("all busy, 2% failing", failing=0.02, fills=True),
    Traffic("all open", tripped=True),
]


def counters(client: Redis) -> list[float]:
    info: Any = client.info("everything")
    return [
        info["cmdstat_evalsha"]["calls"],
        info["total_commands_processed"],
        (info["total_net_input_bytes"] + info["total_net_output_bytes"]) / 1e6,
        info["used_cpu_user"] + info["used_cpu_sys"],
    ]


class Simulation:
    def __init__(self, url: str, hosts: int, breakers: int) -> None:
        self.client = Redis.from_url(url)
        self.fleet = Fleet(url, "load")
        self.clock_ms = 0
        self.chance = random.Random(0)
        scripts = Scripts(Link(self.client), Keys("load"))
        self.names = [f"service-{i:03}" for i in range(breakers)]
        self.hosts = [
            (
                Agent(f"{i:016x}", scripts, DEFAULT_INTERVAL, print),
                {name: Breaker(name, window=WINDOW) for name in self.names},
            )
            for i in range(hosts)
        ]
        self.run(TRAFFIC[0], 1)
        # As in a fleet that has run for a while, renewals and reports come at all times.
        for agent, _ in self.hosts:
            agent._report_at = self.clock_ms + self.chance.uniform(0, agent._timing.pace * 1000)
            for member in agent._members.values():
                member._renew_at = self.clock_ms + self.chance.randrange(60_000)

    def run(self, traffic: Traffic, seconds: float) -> None:
        """The agents' clock moves by ticks, so they send the same if this process falls behind."""
        busy = self.names[: round(traffic.busy * len(self.names))]
        with patch("time.monotonic_ns", lambda: self.clock_ms * 1_000_000):
            for _ in range(round(seconds / DEFAULT_INTERVAL)):
                next_tick = time.monotonic() + DEFAULT_INTERVAL
                self.clock_ms += round(DEFAULT_INTERVAL * 1000)
                for agent, breakers in self.hosts:
                    for name in busy:
                        self.call(breakers[name], traffic)
                    agent.exchange(breakers)
                time.sleep(max(0, next_tick - time.monotonic()))

    def call(self, breaker: Breaker, traffic: Traffic) -> None:
        with suppress(CircuitOpenError):
            for _ in range(traffic.calls):
                with breaker as call:
                    if traffic.failing and self.chance.random() < traffic.failing:
                        call.fail()

    def measure(self, traffic: Traffic, seconds: float) -> list[float]:
        for name in self.names if traffic.tripped else []:
            self.fleet.trip(name, 3600)
        self.run(traffic, WINDOW if traffic.fills else 2)
        before = counters(self.client)
        self.run(traffic, seconds)
        after = counters(self.client)
        return [(new - old) / seconds for old, new in zip(before, after, strict=True)]


def projected(load: list[float], idle: list[float], hosts: int) -> list[float]:
    """Exchanges and renewals grow with the hosts; reports with the hosts over their pace."""
    measured, large = Timing(DEFAULT_INTERVAL), Timing(DEFAULT_INTERVAL)
    measured.hosts, large.hosts = hosts, PROJECTED_HOSTS
    growth, slowing = PROJECTED_HOSTS / hosts, measured.pace / large.pace
    return [
        growth * (base + (value - base) * slowing) for value, base in zip(load, idle, strict=True)
    ]


def show(label: str, load: list[float], note: str = "") -> None:
    print(f"{label:24}{load[0]:12,.0f}{load[1]:12,.0f}{load[2]:8.2f}{load[3]:9.3f}  {note}")


def report_load(url: str, hosts: int, breakers: int, seconds: float) -> None:
    simulation = Simulation(url, hosts, breakers)
    print(f"{f'{hosts} x {breakers}':24}{'requests/s':>12}{'commands/s':>12}{'MB/s':>8}  CPU s/s")
    loads = []
    for traffic in TRAFFIC:
        load = simulation.measure(traffic, seconds)
        memory: Any = simulation.client.info("memory")
        show(traffic.label, load, f"{memory['used_memory_human']} held")
        loads.append(load)
    print(f"\nprojected to {PROJECTED_HOSTS} hosts")
    for traffic, load in zip(TRAFFIC, loads, strict=True):
        show(traffic.label, projected(load, loads[0], hosts))


def time_to_open(url: str, folder: str, name: str) -> float:
    """Three hosts, with four failures each."""
    breakers = []
    with ExitStack() as stack:
        for host in range(3):
            store = Path(folder) / f"{name}-{host}"
            breakers.append(Breaker(name, min_calls=12, window=30, store=store))
            stack.enter_context(Sync(Redis.from_url(url), store=store, namespace=name))
            time.sleep(random.uniform(0, DEFAULT_INTERVAL))
        time.sleep(DEFAULT_INTERVAL)
        began = time.monotonic()
        for breaker in breakers * 4:
            breaker.acquire().fail()
        while any(breaker.state is not State.OPEN for breaker in breakers):
            time.sleep(0.002)
        return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=100)
    parser.add_argument("--breakers", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=4, help="for each kind of traffic")
    args = parser.parse_args()
    logging.getLogger("tripcoil").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, servers.Redis() as server:
        times = [time_to_open(server.url, folder, f"trip{i}") for i in range(20)]
        print(f"three hosts open in {statistics.median(times):.2f} s, at most {max(times):.2f} s\n")
        report_load(server.url, args.hosts, args.breakers, args.seconds)


if __name__ == "__main__":
    main()
