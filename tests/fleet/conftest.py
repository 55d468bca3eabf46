"""Real Redis servers, and hosts whose agents exchange only when a test says so."""

import contextlib
import logging

import pytest
import redis

from tripcoil import Breaker, RejectedError, Store
from tripcoil._fleet.agent import Agent
from tripcoil._fleet.connection import Link
from tripcoil._fleet.keys import Keys
from tripcoil._fleet.operator import Fleet
from tripcoil._fleet.scripts import Scripts

from ..servers import Redis, redis_cluster, wait_for


class Server(Redis):
    def __init__(self, *options, password=None, **more):
        super().__init__(*options, *(["--requirepass", password] if password else []), **more)
        self.password = password
        self.admin = self.client()

    def client(self, **options):
        return redis.Redis("127.0.0.1", self.port, password=self.password, **options)

    def flush(self):
        self.admin.flushall()

    def garble(self):
        self.admin.mset(dict.fromkeys(self.admin.keys(), b"\xff"))

    def restart(self):
        self.stop()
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
def new_server():
    with contextlib.ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(Server(*options, **more))


@pytest.fixture
def new_cluster(new_server):
    return lambda: redis_cluster("0 5460", "5461 10921", "10922 16383", new_node=new_server)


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
