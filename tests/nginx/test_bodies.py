"""What becomes of a call after a good status."""

import pytest

from ..servers import wait_for
from .recipes import FOLLOW, RECORD, admit, upstream

LISTEN = """b:on("failure", function(event) ngx.log(ngx.WARN, "failed by ", event.error) end)"""


@pytest.fixture(params=["on", "off"], ids=["buffered", "unbuffered"])
def buffering(request):
    return f"proxy_buffering {request.param}; proxy_http_version 1.1;"


@pytest.fixture(params=["filters", "log only"])
def proxy(request, nginx, backend, buffering):
    """The main recipe, and `admit` without the filters, which sees only declared lengths."""
    filtered = request.param == "filters"

    def run(location="", server=""):
        way = "proxy_pass http://origin;"
        if not filtered:
            way = f"{admit()} proxy_pass http://{backend.address};"
        server += f"{FOLLOW if filtered else RECORD} location / {{ {buffering} {location} {way} }}"
        return nginx("", server, LISTEN, http=upstream(backend.address), workers=1)

    return run


def test_a_whole_body_succeeds(proxy):
    gateway = proxy("gzip on; gzip_types *; gzip_min_length 1;")
    for body in ("whole", "chunks", "until_close"):
        assert gateway.get(f"/?body={body}").text == "upstream"
        with gateway.send(f"/?body={body}", headers="Accept-Encoding: gzip\r\n") as client:
            client.makefile("rb").read()
    gateway.expect(successes=6, failures=0)


def test_a_body_that_nginx_does_not_want_is_not_missed(proxy):
    intercept = "proxy_intercept_errors on; error_page 404 =200 /page;"
    gateway = proxy(intercept, "location /page { return 200 page; }")
    assert gateway.get_recorded("/?body=whole", "HEAD") == 200
    for query in ("status=204", "status=304", "status=404", "redirect=/page"):
        gateway.get_recorded(f"/?body=missing&{query}")
    gateway.expect(successes=5, failures=0)


@pytest.mark.parametrize("ending", ["", "&stall=1"], ids=["cut", "stalled"])
def test_a_body_short_of_its_length_fails(proxy, ending):
    gateway = proxy("proxy_read_timeout 1s;")
    with gateway.send("/?body=cut" + ending), gateway.send("/?body=missing" + ending):
        gateway.expect(successes=0, failures=2)
    assert gateway.log().count("failed by incomplete body") == 2


@pytest.mark.parametrize("ending", ["", "&stall=1"], ids=["cut", "stalled"])
def test_a_chunked_body_without_its_end_fails(guarded, buffering, ending):
    gateway = guarded("", buffering + "proxy_read_timeout 1s;")
    with gateway.send("/?body=cut_chunks" + ending), gateway.send("/?body=missing_chunks" + ending):
        gateway.expect(successes=0, failures=2)


def test_a_malformed_chunk_looks_like_a_client_that_left_and_counts_as_nothing(proxy, backend):
    gateway = proxy()
    with gateway.send("/?body=bad_chunks"):
        gateway.expect(ignored=1)
    with gateway.send("/?body=cut_chunks&stall=1&then=nonsense"):
        wait_for(lambda: len(backend.hits) == 2)
        gateway.stats()
        backend.released.set()
        gateway.expect(successes=0, failures=0, ignored=2)


def test_a_client_that_leaves_a_download_is_no_failure(proxy):
    gateway = proxy("proxy_max_temp_file_size 0;")
    with gateway.send("/?body=big") as client:
        client.recv(1000)
    gateway.expect(successes=0, failures=0, ignored=1)


def test_a_client_that_leaves_a_stream_is_no_failure(guarded):
    gateway = guarded("", "proxy_buffering off;")
    with gateway.send("/?body=cut_chunks&stall=1") as client:
        client.recv(1000)
    gateway.expect(successes=0, failures=0, ignored=1)


def test_a_call_is_timed_to_its_headers_and_keeps_its_place(guarded, backend):
    init = """now = 0
        slow = tripcoil.new("slow", {
            slow_call = 1, max_concurrent = 1, clock = function() return now end,
        })"""
    later = "location /later { content_by_lua_block { now = 60 } }"
    gateway = guarded("", "proxy_buffering off;", later, "slow", init=init, workers=1)
    with gateway.send("/?stall=1") as client:
        client.recv(1000)
        gateway.get("/later")
        gateway.expect("slow", in_flight=1, stalled=0)
        backend.released.set()
        gateway.expect("slow", successes=1, failures=0, in_flight=0)


def test_a_websocket_probe_is_settled_at_its_handshake(guarded, backend):
    upgrade = """proxy_http_version 1.1;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;"""
    backend.headers = {"Upgrade": "websocket", "Connection": "upgrade"}
    gateway = guarded("max_concurrent = 1", upgrade)
    gateway.get("/probe")
    with gateway.send("/?status=101&stall=1", headers="Upgrade: websocket\r\n") as client:
        assert b" 101 " in client.recv(1000)
        gateway.expect(state="closed", successes=1, in_flight=0)
    gateway.expect(successes=1, failures=0, ignored=0)
