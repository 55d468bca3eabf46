"""A breaker with no settings, which nginx's workers share."""

import contextlib
import time

import pytest

from ..servers import wait_for


@pytest.fixture
def gateway(guarded):
    gateway = guarded()
    for _ in range(80):
        gateway.get_recorded("/")
        time.sleep(0.05)
    return gateway


def test_clients_that_give_up_while_nothing_is_answered_are_failures(gateway):
    def gave_up():
        with gateway.send("/?hang=1"):
            time.sleep(0.3)
        return gateway.stats()["failures"]

    wait_for(gave_up)


def test_a_pile_of_requests_is_cut_off_before_any_ends_and_it_recovers(gateway, backend):
    with contextlib.ExitStack() as clients:

        def rejected():
            clients.enter_context(gateway.send("/?hang=1"))
            time.sleep(0.05)
            return gateway.stats()["rejected"]

        wait_for(rejected)
        assert gateway.stats()["failures"] == 0
        backend.released.set()
        wait_for(lambda: gateway.get("/").status == 200 and gateway.stats()["state"] == "closed")


def test_a_probe_passes_when_its_answer_begins(guarded):
    gateway = guarded("", "proxy_buffering off;")
    gateway.get("/probe")
    with gateway.send("/?body=cut_chunks&stall=1") as stream:
        stream.recv(1000)
        gateway.expect(state="closed", successes=0)
        assert gateway.get("/").status == 200
    assert "half_open -> closed" in gateway.log()
