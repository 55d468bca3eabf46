import contextlib
import json
import re
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from ..servers import Redis, Server, wait_for
from .harness import Nginx, configuration
from .recipes import CACHE_PATH, FOLLOW, upstream

TROUBLE = re.compile(
    r"\[(alert|crit|emerg)\]|Sanitizer|runtime error|failed to run|thread aborted|never recorded"
)

# Every test's `b`, or the breaker that the query names.
INSPECT = """
    location = /stats { content_by_lua_block {
        local name = ngx.var.arg_of
        ngx.print(require("cjson").encode((name and assert(loadstring("return " ..
            ngx.unescape_uri(name)))() or b):stats()))
    } }
    location = /probe { content_by_lua_block { b:trip(0) } }
"""


BIG = 32 << 20  # more than the sockets hold, so a client that does not read keeps nginx busy
CHUNKED = {"Transfer-Encoding": "chunked"}
BODIES = {
    "until_close": ({}, b"upstream"),
    "whole": ({"Content-Length": 8}, b"upstream"),
    "big": ({"Content-Length": BIG}, bytes(BIG)),
    "cut": ({"Content-Length": 1000}, bytes(100)),
    "missing": ({"Content-Length": 1000}, b""),
    "chunks": (CHUNKED, b"8\r\nupstream\r\n0\r\n\r\n"),
    "cut_chunks": (CHUNKED, b"8\r\nupstream\r\n"),
    "bad_chunks": (CHUNKED, b"8\r\nupstream\r\nnonsense\r\n"),
    "missing_chunks": (CHUNKED, b""),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        backend, query = self.server, dict(parse_qsl(urlsplit(self.path).query))
        backend.hits.append(self.path)
        if "hang" in query:
            backend.released.wait()
        with contextlib.suppress(ConnectionError):
            self.send_response(int(query.get("status", backend.status)))
            if "redirect" in query:
                self.send_header("X-Accel-Redirect", query["redirect"])
            header, body = BODIES[query.get("body", backend.body)]
            for name, value in {**header, **backend.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)
            if "stall" in query:
                backend.released.wait()
                self.wfile.write(query.get("then", "").encode())

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


class Backend(ThreadingHTTPServer):
    """Answers with `status`, `headers` and `body`, or as the query says: ?status=500, ?body=cut,
    ?redirect=/path, ?hang=1 (before the headers), ?stall=1 (after the body)."""

    request_queue_size = 128

    def __init__(self, host="127.0.0.1", port=0):
        if ":" in host:
            self.address_family = socket.AF_INET6
        super().__init__((host, port), Handler)
        self.address = f"{f'[{host}]' if ':' in host else host}:{self.server_port}"
        self.status, self.hits, self.released = 200, [], threading.Event()
        self.headers, self.body = {}, "until_close"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        """Without the base class's look-up of its own name."""
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class Gateway(Nginx):
    expected_trouble = None

    def stats(self, of=None):
        return json.loads(self.get("/stats" + (f"?of={of}" if of else "")).text)

    def expect(self, of=None, **expected):
        """Wait for statistics, since the log phase runs after the client has its answer."""

        def seen():
            stats = self.stats(of)
            return {name: stats.get(name) for name in expected}

        with contextlib.suppress(TimeoutError):
            wait_for(lambda: seen() == expected, 10)
        assert seen() == expected

    def get_recorded(self, path, method="GET"):
        """Return the status once nginx has closed the connection, which follows the log phase."""
        with self.send(path, method) as client, client.makefile("rb") as answer:
            return int(answer.read().split()[1])


@pytest.fixture
def backends():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Backend())) for _ in range(4)]


@pytest.fixture
def backend(backends):
    return backends[0]


class Memcached(Server):
    def __init__(self):
        super().__init__()
        self.command = ["memcached", "-u", "nobody", "-l", "127.0.0.1", "-p", str(self.port)]
        self.start()


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def memcached():
    with Memcached() as server:
        yield server


@pytest.fixture
def run_conf():
    """Start nginx on a whole configuration. Its log must show no trouble by the end."""
    with contextlib.ExitStack() as stack:
        started = []

        def run(conf, files=()):
            gateway = Gateway(conf)
            for name, text in dict(files).items():
                (gateway.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (gateway.folder / name).write_text(text)
            started.append(stack.enter_context(gateway))
            return gateway

        yield run
        for gateway in started:
            gateway.stop()
            print(gateway.log())
            expected = gateway.expected_trouble
            lines = filter(TROUBLE.search, gateway.log().splitlines())
            assert [line for line in lines if not (expected and expected in line)] == []


@pytest.fixture
def nginx(run_conf):
    """Start nginx with a shared breaker `b` of the given settings."""

    def run(settings, server, init="", **parts):
        init = f'b = tripcoil.new("b", {{ store = STORE, {settings} }})\n{init}'
        return run_conf(configuration(init, server + INSPECT, **parts))

    return run


@pytest.fixture
def guarded(nginx, backend):
    """Start nginx with the main recipe: `/` goes to `backend`, through `b` in the balancer."""

    def run(settings="", location="", server="", guard="b", **parts):
        server = f"{FOLLOW} location / {{ {location} proxy_pass http://origin; }} {server}"
        http = CACHE_PATH + upstream(backend.address, guard) + parts.pop("http", "")
        return nginx(settings, server, http=http, **{"workers": 2, **parts})

    return run
