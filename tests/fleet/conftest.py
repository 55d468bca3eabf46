"""Real Redis servers, and hosts whose agents exchange only when a test says so."""

import logging
import os
import signal
import socket
import subprocess
import time

import pytest
import redis

from tripcoil import Breaker, RejectedError, Store
from tripcoil._fleet.agent import Agent
from tripcoil._fleet.connection import Link
from tripcoil._fleet.keys import Keys
from tripcoil._fleet.operator import Fleet
from tripcoil._fleet.scripts import Scripts

SERVER = os.environ.get("TRIPCOIL_TEST_REDIS_SERVER", "redis-server")


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, *options, password=None, config=None):
        folder.mkdir()
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.password = password
        self.command = [SERVER, *filter(None, [config]), "--bind", "127.0.0.1"]
        self.command += ["--port", str(self.port), "--save", ""]
        self.command += ["--dir", str(folder), *options]
        self.command += ["--requirepass", password] if password else []
        self.admin = self.client()
        self.start()

    def client(self, **options):
        return redis.Redis("127.0.0.1", self.port, password=self.password, **options)

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_for(self.listening)

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def flush(self):
        self.admin.flushall()

    def garble(self):
        self.admin.mset(dict.fromkeys(self.admin.keys(), b"\xff"))

    def restart(self):
        self.kill()
        self.start()


class Host:
    """A store with one breaker, and the agent that serves it."""

    def __init__(self, path, link, name, namespace, settings):
        self.store = Store(path, capacity=8)
        self.id = f"{self.store._id:016x}"
        self.breaker = Breaker(name, store=self.store, **settings)
        self.breakers = {name: self.breaker}
        self.scripts = Scripts(link, Keys(namespace))
        self.damage = []
        self.agent = self.new_agent()

    def new_agent(self):
        # Nothing paces these agents, so with the least interval each exchange is a report.
        agent = Agent(self.id, self.scripts, 0.01, self.damage.append)
        # A claim or an order must outlast any pause of a loaded machine.
        agent._timing.grace = 20
        return agent

    def exchange(self, agent=None):
        agent = agent or self.agent
        agent._report_at = 0
        agent.exchange(self.breakers)

    def call(self, succeed=0, fail=0):
        """Returns how many of the calls were admitted."""
        admitted = 0
        for verdict in ["succeed"] * succeed + ["fail"] * fail:
            try:
                getattr(self.breaker.acquire(), verdict)()
                admitted += 1
            except RejectedError:
                pass
        return admitted

    @property
    def state(self):
        return self.breaker.state

    @property
    def reason(self):
        return self.breaker.stats().reason


class Hosts(list):
    def exchange(self, times=2):
        for _ in range(times):
            for host in self:
                host.exchange()

    @property
    def states(self):
        return [host.state for host in self]

    def until(self, condition):
        """Keep exchanging until the condition holds."""
        return wait_for(lambda: self.exchange(1) or condition())


@pytest.fixture
def until():
    return wait_for


@pytest.fixture
def port():
    return free_port


@pytest.fixture
def new_server(tmp_path):
    servers = []

    def start(*options, **more):
        servers.append(Server(tmp_path / f"redis{len(servers)}", *options, **more))
        return servers[-1]

    yield start
    for each in servers:
        each.kill()


@pytest.fixture
def new_cluster(new_server):
    def start():
        buses = [free_port() for _ in range(3)]
        nodes = [
            new_server("--cluster-enabled", "yes", "--cluster-port", str(bus)) for bus in buses
        ]
        for index, node in enumerate(nodes):
            slots = (index * 16384 // 3, (index + 1) * 16384 // 3 - 1)
            node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.admin.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_for(lambda: all(node.admin.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        return nodes

    return start


@pytest.fixture
def server(new_server):
    return new_server()


@pytest.fixture
def fleet(server):
    return Fleet(server.url, "default")


@pytest.fixture
def new_hosts(server, tmp_path):
    link = Link(server.client())
    made = []

    def make(count=3, name="api", namespace="default", join=True, **settings):
        hosts = Hosts()
        for _ in range(count):
            made.append(Host(tmp_path / f"host{len(made)}", link, name, namespace, settings))
            hosts.append(made[-1])
        hosts.exchange(int(join))
        return hosts

    yield make
    link.close()


@pytest.fixture
def warnings(caplog):
    """The warnings about syncing, without those about a breaker's state."""
    caplog.set_level(logging.INFO, "tripcoil")
    return lambda: [
        record.getMessage()
        for record in caplog.records
        if record.levelno >= logging.WARNING and record.getMessage().startswith("fleet")
    ]
