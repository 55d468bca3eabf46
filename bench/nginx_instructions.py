"""The user-space instructions that nginx spends on a request, against the same handlers left empty.

One process runs under callgrind, and forwards to another nginx over a kept connection. A location's
count is the difference that its requests make to the total, once LuaJIT has compiled them.
"""

import http.client
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.nginx.harness import Nginx, configuration
from tests.nginx.recipes import FOLLOW, admit
from tests.servers import wait_for

WARM_UP, REQUESTS = 2000, 2000
KEEP = "keepalive_requests 100000000;"
PROXY = 'proxy_http_version 1.1; proxy_set_header Connection ""; proxy_pass http://%s;'
EMPTY = "".join(f"{at}_by_lua_block {{ return }}" for at in ("header_filter", "body_filter", "log"))
INIT = """
    b = tripcoil.new("b", { store = STORE })
    pool = resty.pool("pool", { "127.0.0.1:%d" }, { store = STORE })
"""
BALANCERS = {
    "empty": "return",
    "breaker": "resty.balance(b)",
    "pool": "resty.balance(pool)",
    "key": "resty.balance(pool, { key = 'user' })",
}
# Each recipe's location, and that with the same handlers left empty.
RECIPES = {
    "`balance` with a breaker": (FOLLOW + PROXY % "breaker", EMPTY + PROXY % "empty"),
    "`balance` with a pool": (FOLLOW + PROXY % "pool", EMPTY + PROXY % "empty"),
    "`balance` with a pool and a key": (FOLLOW + PROXY % "key", EMPTY + PROXY % "empty"),
    "`admit`": (
        admit() + FOLLOW + PROXY % "plain",
        "rewrite_by_lua_block { return }" + EMPTY + PROXY % "plain",
    ),
}


def upstreams(port: int) -> str:
    handlers = {name: f"balancer_by_lua_block {{ {lua} }}" for name, lua in BALANCERS.items()}
    return "".join(
        f"upstream {name} {{ server 127.0.0.1:{port}; {handler} keepalive 4; {KEEP} }}"
        for name, handler in {"plain": "", **handlers}.items()
    )


def instructions(location: str, port: int) -> float:
    """For each request to the location, in a new nginx."""
    server = f"{KEEP} location / {{ {location} }}"
    conf = "master_process off;" + configuration(INIT % port, server, upstreams(port), workers=1)
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "counts")
        under = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={dump}"]
        with Nginx(conf, under) as nginx:
            client = http.client.HTTPConnection("127.0.0.1", nginx.port, timeout=60)
            for count, order in ((WARM_UP, "--zero"), (REQUESTS, "--dump")):
                for _ in range(count):
                    client.request("GET", "/")
                    if client.getresponse().read() != b"ok":
                        raise RuntimeError(f"a request failed:\n{nginx.log()}")
                control = ["callgrind_control", order, str(nginx.process.pid)]
                subprocess.run(control, check=True, capture_output=True)
            counts = dump.with_suffix(".1")
            total = wait_for(lambda: re.findall(r"^totals: (\d+)", counts.read_text(), re.M))
            return int(total[0]) / REQUESTS


def main() -> None:
    print("| recipe | instructions | with empty handlers | ratio |")
    print("|---|---|---|---|")
    with Nginx(configuration(server=KEEP + 'return 200 "ok";', workers=1)) as backend:
        counted: dict[str, float] = {}
        for title, locations in RECIPES.items():
            for location in set(locations) - counted.keys():
                counted[location] = instructions(location, backend.port)
            own, empty = (counted[location] for location in locations)
            print(f"| {title} | {own:,.0f} | {empty:,.0f} | {own / empty:.2f} |", flush=True)


if __name__ == "__main__":
    main()
