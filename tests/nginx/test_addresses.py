"""A pool's addresses: their kinds, the wrong ones, and following a name in DNS."""

import contextlib
import ipaddress
import socketserver
import struct
import threading
from pathlib import Path
from urllib.parse import quote

import pytest

from ..servers import wait_for
from .conftest import Backend
from .harness import ROOT, configuration
from .recipes import FOLLOW, upstream

SERVER = f"""{FOLLOW}
    location / {{ add_header X-Host $upstream_addr; proxy_pass http://origin; }}
    location = /hosts {{ content_by_lua_block {{ ngx.print(table.concat(pool:hosts(), " ")) }} }}
    location = /set {{ content_by_lua_block {{
        local hosts = {{ "127.0.0.1:1", ngx.req.get_uri_args().host }}
        ngx.print(select(2, pcall(pool.set_hosts, pool, hosts)))
    }} }}"""
WRONG = {
    "api.internal:80": "the balancer cannot resolve names",
    "127.0.0.1": "it has no port",
    "[::1]": "it has no port",
    "127.0.0.1:0": "a port is 1 to 65535",
    "127.0.0.1:65536": "a port is 1 to 65535",
    "127.0.0.256:80": "the address is malformed",
    "[::g]:80": "the address is malformed",
    "::1:80": "an IPv6 address goes in brackets",
    "http://127.0.0.1:80": "it has a scheme or a path",
    "127.0.0.1\0:80": "it holds a space or a zero byte",
    "unix:": "a socket's path has 1 to 107 bytes",
}


def served_by(gateway):
    return {gateway.get("/").headers["X-Host"] for _ in range(24)}


@pytest.fixture
def ipv6(backend):
    with contextlib.closing(Backend("::1", backend.server_port)) as host:
        yield host


@pytest.mark.parametrize("maker", ["resty", "tripcoil"])
def test_a_wrong_address_is_refused_and_changes_nothing(run_conf, backend, maker):
    init = f'pool = {maker}.pool("pool", {{ "{backend.address}" }})'
    gateway = run_conf(configuration(init, SERVER, upstream("0.0.0.1", "pool"), workers=1))
    assert gateway.get("/").status == 200
    for host, cause in WRONG.items():
        assert cause in gateway.get("/set?host=" + quote(host)).text
    assert served_by(gateway) == {backend.address}


def test_a_wrong_address_keeps_nginx_from_starting(run_conf):
    with pytest.raises(RuntimeError, match=r'"api\.internal:80" must be an IP address'):
        run_conf(configuration('resty.pool("pool", { "api.internal:80" })'))


def test_ipv6_and_unix_hosts_serve_and_are_checked(run_conf, ipv6):
    unix = "unix:@FOLDER@/host.sock"
    init = f"""pool = resty.pool("pool", {{ "{ipv6.address}", "{unix}" }}, {{ store = STORE }})"""
    http = f"""{upstream("0.0.0.1", "pool")} server {{ listen {unix}; return 200; }}
        init_worker_by_lua_block {{ resty.check(pool, {{ interval = 0.03, path = "/health" }}) }}"""
    gateway = run_conf(configuration(init, SERVER, http, workers=1))
    unix = unix.replace("@FOLDER@", str(gateway.folder))
    wait_for(lambda: ipv6.hits.count("/health") > 3)
    assert served_by(gateway) == {ipv6.address, unix}
    ipv6.status = 500
    wait_for(lambda: "fails its checks: status 500" in gateway.log())
    assert served_by(gateway) == {unix}


class Answer(socketserver.BaseRequestHandler):
    """Answers with the server's `addresses`, or with SERVFAIL if they are None."""

    def handle(self):
        query, connection = self.request
        [kind] = struct.unpack(">H", query[-4:-2])
        addresses = self.server.addresses
        records = [
            b"\xc0\x0c" + struct.pack(">HHIH", kind, 1, 1, len(ip.packed)) + ip.packed
            for ip in map(ipaddress.ip_address, addresses or [])
            if kind == {4: 1, 6: 28}[ip.version]
        ]
        head = struct.pack(">5H", 0x8182 if addresses is None else 0x8180, 1, len(records), 0, 0)
        connection.sendto(query[:2] + head + query[12:] + b"".join(records), self.client_address)


@pytest.fixture
def dns():
    with socketserver.UDPServer(("127.0.0.1", 0), Answer) as server:
        server.addresses = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_every_worker_follows_a_name_and_keeps_it_while_dns_is_out(run_conf, dns, backend, ipv6):
    init = 'pool = resty.pool("pool", {}, { store = STORE, share_hosts = true })'
    http = f"""{upstream("0.0.0.1", "pool")} init_worker_by_lua_block {{ require("dns")(pool, {{
        name = "api.test", port = {backend.server_port}, interval = 0.03,
        nameservers = {{ {{ "127.0.0.1", {dns.server_address[1]} }} }},
    }}) }}"""
    files = {
        "dns.lua": (ROOT / "examples/openresty/dns.lua").read_text(),
        # Debian installs lua-resty-dns under another name.
        "resty/dns/resolver.lua": Path("/usr/share/lua/5.1/nginx/dns/resolver.lua").read_text(),
    }
    gateway = run_conf(configuration(init, SERVER, http), files)
    assert gateway.get("/").status == 503

    dns.addresses = ["127.0.0.1", "::1"]
    wait_for(lambda: len(gateway.get("/hosts").text.split()) == 2)
    assert served_by(gateway) == {backend.address, ipv6.address}
    dns.addresses = ["::1"]
    wait_for(lambda: len(gateway.get("/hosts").text.split()) == 1)
    assert served_by(gateway) == {ipv6.address}

    dns.addresses = None
    wait_for(lambda: "server failure" in gateway.log())
    gateway.reload()
    assert served_by(gateway) == {ipv6.address}
