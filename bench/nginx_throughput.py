"""nginx's throughput under wrk with a breaker, as a fraction of its throughput without one.

One worker forwards to another nginx that answers two bytes at once, over kept connections and with
no access log, so a breaker's share of a request is as large as it can be.
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.nginx.harness import Nginx, configuration

ROUNDS = 7
KINDS = ("private", "shared")
KEEP = "keepalive_requests 100000000;"
PROXY = 'proxy_http_version 1.1; proxy_set_header Connection ""; proxy_pass http://backend;'

INIT = """
    private, shared = tripcoil.new("private"), tripcoil.new("shared", { store = STORE })
    function fetch()
        local socket = ngx.socket.tcp()
        assert(socket:connect("127.0.0.1", %d))
        assert(socket:send("GET / HTTP/1.1\\r\\nHost: backend\\r\\n\\r\\n"))
        assert(socket:receiveuntil("\\r\\n\\r\\n")())
        local body = assert(socket:receive(2))
        socket:setkeepalive(0, 64)
        return body
    end
"""


def proxied(breaker: str) -> str:
    return f"""
        access_by_lua_block {{
            local ok, _, retry_after = resty.admit({breaker})
            if not ok then return resty.reject(retry_after) end
        }}
        log_by_lua_block {{ resty.record() }}
        {PROXY}"""


def printed(expression: str) -> str:
    return f"content_by_lua_block {{ ngx.print(({expression})) }}"


# Each case has an unguarded location, and then one for each kind of breaker.
CASES = {
    "proxy_pass": [PROXY, *map(proxied, KINDS)],
    "call around a cosocket request": [
        printed("fetch()"),
        *(printed(f"{kind}:call(fetch)") for kind in KINDS),
    ],
}


def requests_per_second(url: str) -> float:
    command = ["wrk", "--threads=1", "--connections=32", "--duration=1s", url]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"requests to {url} failed:\n{report}")
    return float(found[1])


def ratios(urls: list[str]) -> list[float]:
    """For each URL after the first, the median over the rounds of its rate over the first's."""
    rounds = []
    for turn in range(ROUNDS + 1):
        start = turn % len(urls)
        rates = {url: requests_per_second(url) for url in urls[start:] + urls[:start]}
        rounds.append([rates[url] / rates[urls[0]] for url in urls[1:]])
    # The first round warms up the JIT and the connections.
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def measure(folder: Path) -> dict[str, list[float]]:
    """Map each case to its private and shared ratios. Leaves nginx's log in `folder`."""
    results = {}
    with Nginx(configuration(server=KEEP + 'return 200 "ok";', workers=1)) as backend:
        upstream = f"upstream backend {{ server 127.0.0.1:{backend.port}; keepalive 64; {KEEP} }}"
        for case, bodies in CASES.items():
            server = KEEP + "".join(f"location /{i} {{ {body} }}" for i, body in enumerate(bodies))
            with Nginx(configuration(INIT % backend.port, server, upstream, workers=1)) as gateway:
                urls = [f"http://127.0.0.1:{gateway.port}/{i}" for i in range(len(bodies))]
                try:
                    results[case] = ratios(urls)
                finally:
                    (folder / "nginx.log").write_text(gateway.log())
    return results
