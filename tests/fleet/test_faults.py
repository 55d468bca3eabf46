"""Each fault, met in each of the fleet's states at once: there is a breaker named for each."""

import subprocess
import sys
import time

import pytest

from tripcoil import Breaker

from ..servers import wait_for

STATES = ["closed", "open", "half_open", "forced_open", "disabled"]


class Machine:
    """A store, and a `tripcoil sync` process that serves it."""

    def __init__(self, folder, url):
        folder.mkdir()
        store, self.log = folder / "store", folder / "log"
        self.breakers = {
            name: Breaker(name, store=store, cooldown=1, failure_threshold=3) for name in STATES
        }
        self.command = [sys.executable, "-m", "tripcoil", "sync", store, "--redis", url]
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.agent = subprocess.Popen([*self.command, "--interval", "0.05"], stderr=log)

    def kill(self):
        self.agent.kill()
        self.agent.wait()

    def warnings(self):
        return self.log.read_text().count("WARNING fleet")

    def age(self):
        return self.breakers["closed"].stats().sync_age


@pytest.fixture
def machines(server, tmp_path):
    made = [Machine(tmp_path / f"host{i}", server.url) for i in range(2)]
    yield made
    for machine in made:
        machine.kill()
        print(machine.log.read_text())


def states(machines, name):
    return sorted(machine.breakers[name].state for machine in machines)


def in_step(machines):
    return all(
        states(machines, name) == [name, "open" if name == "half_open" else name] for name in STATES
    )


def impose(fleet, machines):
    wait_for(lambda: len(fleet.names()) == len(STATES))
    fleet.trip("open", 600)
    fleet.trip("half_open", 0)
    fleet.force_open("forced_open")
    fleet.disable("disabled")
    wait_for(lambda: in_step(machines))


def decides_alone(breaker):
    wait_for(lambda: breaker.state in ("closed", "half_open"))
    assert breaker.call(int, "7") == 7
    assert breaker.state == "closed"
    for _ in range(3):
        breaker.acquire().fail()
    assert breaker.stats().reason == "failure_threshold"
    breaker.reset()


def recovers(fleet, machines):
    def probed():
        breaker = machines[0].breakers["half_open"]
        breaker(int, fallback=lambda error: None)()
        return fleet.status("half_open")["reason"] == "recovered"

    wait_for(probed)
    wait_for(lambda: states(machines, "half_open") == ["closed"] * 2)


@pytest.mark.parametrize("fault", ["killed", "frozen", "agents killed"])
def test_hosts_decide_alone_in_an_outage_and_then_rejoin(machines, server, fleet, fault):
    impose(fleet, machines)
    if fault == "killed":
        server.admin.save()
        server.stop()
    elif fault == "frozen":
        server.freeze()
    else:
        for machine in machines:
            machine.kill()

    for machine in machines:
        wait_for(lambda machine=machine: machine.age() > 2.1)
        wait_for(lambda machine=machine: machine.warnings() or fault == "agents killed")
        for breaker in machine.breakers.values():
            decides_alone(breaker)

    if fault == "killed":
        server.start()
    elif fault == "frozen":
        server.thaw()
    else:
        for machine in machines:
            machine.start()
    wait_for(lambda: in_step(machines) and all(machine.age() < 1 for machine in machines))
    recovers(fleet, machines)
    assert [machine.warnings() for machine in machines] == [1, 1]


@pytest.mark.parametrize("fault", ["flush", "garble", "restart"])
def test_lost_keys_end_trips_but_not_orders(machines, server, fleet, fault):
    impose(fleet, machines)
    getattr(server, fault)()

    since = time.monotonic()
    for machine in machines:
        wait_for(machine.warnings)
        wait_for(lambda machine=machine: machine.age() < time.monotonic() - since - 0.2)
        for name in "closed", "open", "half_open":
            decides_alone(machine.breakers[name])
    for name in "forced_open", "disabled":
        assert [fleet.status(name)["state"], *states(machines, name)] == [name] * 3

    impose(fleet, machines)
    recovers(fleet, machines)
    assert [machine.warnings() for machine in machines] == [1, 1]
