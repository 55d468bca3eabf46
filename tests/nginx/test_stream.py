"""Calls in the stream module, which Debian's nginx does not have."""

import socket

import pytest

from ..servers import free_port
from .harness import configuration, has
from .recipes import CLIENTS

pytestmark = pytest.mark.skipif(not has("stream_lua"), reason="no stream")


@pytest.fixture
def ask(run_conf):
    """Start a stream server with a bulkhead of 2, and give what each connection reads."""

    def run(code, times):
        port = free_port()
        stream = f"""stream {{
            lua_package_path "@FOLDER@/?.lua;@FOLDER@/rock/?.lua;;";
            lua_package_cpath "@FOLDER@/rock/?.so;;";
            init_by_lua_block {{
                resty = require "tripcoil.resty"
                b = require("tripcoil").new("b", {{ max_concurrent = 2 }})
                collectgarbage("stop")
            }}
            server {{ listen 127.0.0.1:{port}; content_by_lua_block {{ {code} }} }}
        }}"""
        run_conf(configuration(workers=1) + stream, CLIENTS)
        for _ in range(times):
            with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
                yield client.makefile().read()

    return run


@pytest.mark.parametrize(
    "code",
    [
        "ngx.print(select(2, b:call(function() ngx.print('in') ngx.flush(true) ngx.exit(0) end)))",
        "local permit, err = b:acquire() ngx.print(err or 'in')",
    ],
    ids=["exit", "dropped permit"],
)
def test_a_connection_that_ends_frees_its_place(ask, code):
    assert list(ask(code, 50)) == ["in"] * 50


def test_a_client_can_be_guarded(ask):
    code = f"""
        local client = resty.guard(require("resty.redis"):new(), {{ failure_threshold = 1 }})
        ngx.print((select(2, client:connect("127.0.0.1", {free_port()}))))"""
    assert list(ask(code, 2)) == ["connection refused", "circuit open"]
