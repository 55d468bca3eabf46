"""A location whose own handlers replace some of ours, and do not call them."""

import pytest

OWN = [
    ["log"],
    ["header_filter"],
    ["body_filter"],
    ["log", "header_filter"],
    ["log", "body_filter"],
    ["header_filter", "body_filter"],
]


def handlers(phases):
    return "".join(f"{phase}_by_lua_block {{ return }}" for phase in phases)


@pytest.mark.parametrize("own", OWN, ids="+".join)
def test_any_one_handler_counts_answers_and_clients_that_give_up(guarded, backend, own):
    init = """now = 0
        slow = tripcoil.new("slow", { slow_call = 1, clock = function() return now end })"""
    later = "location /later { content_by_lua_block { now = 60 } }"
    gateway = guarded("", handlers(own), later, "slow", init=init, workers=1)
    for body in ("whole", "chunks", "until_close"):
        assert gateway.get_recorded(f"/?body={body}") == 200
    assert gateway.get_recorded("/?status=500") == 500
    gateway.expect("slow", successes=3, failures=1, in_flight=0)
    with gateway.send("/?hang=1"):
        gateway.expect("slow", in_flight=1)
        gateway.get("/later")
    gateway.expect("slow", successes=3, failures=2, ignored=0, in_flight=0)


@pytest.mark.parametrize("own", [["log"], ["log", "header_filter"]], ids="+".join)
@pytest.mark.parametrize("buffering", ["on", "off"])
def test_the_body_filter_alone_finds_a_cut_body(guarded, own, buffering):
    location = f"{handlers(own)} proxy_buffering {buffering}; proxy_http_version 1.1;"
    gateway = guarded("", location + "proxy_max_temp_file_size 0;")
    for body in ("cut", "missing", "cut_chunks", "missing_chunks"):
        with gateway.send(f"/?body={body}") as client:
            client.makefile("rb").read()
    with gateway.send("/?body=big") as leaves:
        leaves.recv(1000)
    gateway.expect(successes=0, failures=4, ignored=1, in_flight=0)


def test_a_probe_passes_when_its_body_begins(guarded):
    gateway = guarded("", handlers(["header_filter"]) + "proxy_buffering off;")
    gateway.get("/probe")
    with gateway.send("/?body=cut_chunks&stall=1"):
        gateway.expect(state="closed", successes=0)
