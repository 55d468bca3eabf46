"""A breaker never lets a client in, and is asked only for clients that may come in."""

import base64
import contextlib

import pytest

from .recipes import FOLLOW, RECORD, admit

PASSWORD = "auth_basic closed; auth_basic_user_file @FOLDER@/users;"
SIGNED_IN = {"Authorization": "Basic " + base64.b64encode(b"ada:secret").decode()}
DENIED = "satisfy any; deny all;"
CHECK = "location = /check { return 401; }"
GATES = {
    "password": (PASSWORD, 401),
    "address or password": (DENIED + PASSWORD, 401),
    "address only": (DENIED, 403),
    "address or auth_request": (DENIED + "auth_request /check;", 401),
}


@pytest.fixture
def behind(nginx, guarded, backend):
    def run(phase, gate):
        if phase == "balancer":
            gateway = guarded("", gate, CHECK)
        else:
            location = f"{gate} {admit(phase=phase)} proxy_pass http://{backend.address};"
            gateway = nginx("", f"{RECORD} {CHECK} location / {{ {location} }}", workers=1)
        (gateway.folder / "users").write_text("ada:{PLAIN}secret\n")
        return gateway

    return run


@pytest.mark.parametrize("phase", ["balancer", "rewrite"])
@pytest.mark.parametrize(("gate", "status"), GATES.values(), ids=GATES)
def test_no_recipe_lets_a_stranger_in(behind, backend, phase, gate, status):
    gateway = behind(phase, gate)
    for _ in range(3):
        refused = gateway.get("/")
        assert refused.status == status
        assert ("WWW-Authenticate" in refused.headers) == (PASSWORD in gate)
    assert backend.hits == []
    gateway.expect(successes=0, failures=0)
    assert gateway.get("/", SIGNED_IN).status == (200 if PASSWORD in gate else status)


@pytest.mark.parametrize("phase", ["balancer", "rewrite"])
def test_an_allowed_address_does_not_skip_the_breaker(behind, backend, phase):
    gateway = behind(phase, "satisfy any; allow 127.0.0.1; deny all;" + PASSWORD)
    gateway.stats("b:force_open()%20or%20b")
    assert gateway.get("/").status == 503
    assert backend.hits == []


def test_a_stranger_learns_nothing_of_the_circuit(behind):
    gateway = behind("balancer", PASSWORD)
    gateway.stats("b:force_open()%20or%20b")
    assert [gateway.get("/", headers).status for headers in ({}, SIGNED_IN)] == [401, 503]
    gateway.expect(rejected=1)


@pytest.mark.parametrize("gate", ["", DENIED])
def test_admit_refuses_the_access_phase_and_lets_nobody_in(behind, backend, gate):
    gateway = behind("access", gate)
    gateway.expected_trouble = "not in the access phase: call it in rewrite_by_lua"
    assert gateway.get("/").status in (403, 500)
    assert gateway.expected_trouble in gateway.log()
    assert backend.hits == []


@pytest.mark.parametrize("phase", ["balancer", "rewrite"])
def test_unfinished_uploads_hold_nothing(nginx, guarded, backend, phase):
    settings = "slow_call = 60, max_concurrent = 1"
    if phase == "balancer":
        gateway = guarded(settings, workers=1)
    else:
        handler = admit(phase=phase).replace("{", "{ ngx.req.read_body()", 1)
        location = f"location / {{ {handler} proxy_pass http://{backend.address}; }}"
        gateway = nginx(settings, FOLLOW + location, workers=1)
    with contextlib.ExitStack() as uploads:
        for _ in range(20):
            uploads.enter_context(gateway.send("/", "POST", "Content-Length: 100\r\n"))
        gateway.expect(in_flight=0)
        assert gateway.get_recorded("/") == 200
    gateway.expect(successes=1, failures=0, ignored=0, rejected=0)
