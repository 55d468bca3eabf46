"""The workers of one machine are one host, with or without a store."""

import pytest

from tripcoil import Breaker
from tripcoil._fleet import roster
from tripcoil._fleet.record import Record


@pytest.fixture
def new_workers(new_hosts, monkeypatch):
    """Processes without a store, named as a Sync names them."""

    def make(machine, count):
        monkeypatch.setattr(roster.socket, "gethostname", lambda: machine)
        monkeypatch.setattr(roster, "_machine", roster._name_machine())
        workers = new_hosts(count, join=False)
        for worker in workers:
            roster._rename_process()
            worker.breaker = Breaker("api", min_calls=8, window=300, cooldown=300)
            monkeypatch.setattr(roster, "private_breakers", lambda worker=worker: [worker.breaker])
            [(worker.id, worker.breakers)] = roster._private_hosts().items()
            worker.agent = worker.new_agent()
        workers.exchange()
        return workers

    return make


def test_one_machines_workers_cannot_trip_the_fleet(new_workers, fleet):
    workers = new_workers("broken", 4)
    [other] = new_workers("sound", 1)
    for worker in workers:
        worker.call(fail=4)
    workers.append(other)
    other.call(succeed=2)
    workers.until(lambda: (fleet.status("api")["calls_in_window"], workers.exchange(5))[0] == 18)
    assert (workers.states, fleet.status("api")["hosts"]) == (["closed"] * 5, 2)
    other.call(fail=2)
    workers.until(lambda: workers.states == ["open"] * 5)


def test_a_failed_probe_counts_against_the_whole_machine(new_workers, fleet, server):
    workers = new_workers("broken", 2)
    fleet.trip("api", 0)
    workers.until(lambda: "half_open" in workers.states)
    workers[workers.states.index("half_open")].call(fail=1)
    workers.until(lambda: fleet.status("api")["reason"] == "probe_failed")
    [machine] = Record.decode(server.admin.get("tripcoil:1:{default}:state:api")).failed_on.split()
    assert all(worker.id.startswith(f"{machine}.") for worker in workers)
