"""`tripcoil sync`, and the operator's commands with `--redis`, as real processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tripcoil import Breaker, Store

from ..nginx.harness import HANDLERS, Nginx, configuration
from ..servers import wait_for

ROOT = Path(__file__).parents[2]
ROCKS = ROOT / "build" / "rocks"
COMMAND = [sys.executable, "-m", "tripcoil"]
VARIABLE = "TRIPCOIL_REDIS_URL"


def environment(**added):
    return {key: value for key, value in os.environ.items() if key != VARIABLE} | added


def tripcoil(*arguments, **added):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environment(**added)
    )


@pytest.fixture
def spawn():
    processes = []

    def start(command, **added):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        processes.append(subprocess.Popen(command, text=True, env=environment(**added), **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def agent(spawn, server):
    def start(path, *options):
        Store(path)
        return spawn([*COMMAND, "sync", path, "--redis", server.url, *options])

    return start


def hosts_of(fleet):
    return fleet.status("api")["hosts"] if fleet.names() else 0


@pytest.mark.parametrize(("lua", "version"), [("lua5.4", "5.4"), ("luajit", "5.1")])
def test_lua_and_python_hosts_open_together_and_share_one_probe(
    agent, spawn, fleet, tmp_path, lua, version
):
    paths = [tmp_path / f"host{i}" for i in range(3)]
    for path in paths:
        agent(path)
    program = f"""
        package.path = "{ROCKS}/share/lua/{version}/?.lua"
        package.cpath = "{ROCKS}/lib/lua/{version}/?.so"
        local api = require("tripcoil").new("api",
          {{ store = "{paths[0]}", min_calls = 12, window = 30, cooldown = 300 }})
        for line in io.lines() do
          local answer, err = api:call(function()
            if line == "succeed" then return "ok" end
            return nil, "refused"
          end)
          print(answer or err)
          io.stdout:flush()
        end
    """
    process = spawn([lua, "-e", program])

    def call_from_lua(outcome):
        print(outcome, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    settings = {"min_calls": 12, "window": 30, "cooldown": 300}
    breakers = [Breaker("api", store=path, **settings) for path in paths[1:]]
    wait_for(lambda: hosts_of(fleet) == 3)
    for _ in range(4):
        assert call_from_lua("fail") == "refused"
    for breaker in breakers * 4:
        breaker.acquire().fail()
    breakers.append(Store(paths[0]).get("api"))
    wait_for(lambda: [breaker.stats().reason for breaker in breakers] == ["fleet_trip"] * 3)
    assert call_from_lua("succeed") == "circuit open"

    fleet.trip("api", 0.5)
    wait_for(lambda: call_from_lua("succeed") == "ok")
    wait_for(lambda: [breaker.state for breaker in breakers] == ["closed"] * 3)
    assert [breaker.stats().successes for breaker in breakers] == [0, 0, 1]


def gateway():
    """Four workers in front of an upstream that fails while the file `broken` is in its folder."""
    init = """
        api = tripcoil.new("api", { store = STORE, min_calls = 12, window = 300, cooldown = 300 })
    """
    http = "upstream api { server 127.0.0.1:@PORT@; balancer_by_lua_block { resty.balance(api) } }"
    server = f"""
        location = /upstream {{ if (-f @FOLDER@/broken) {{ return 500; }} return 200; }}
        location = /api {{
            include {HANDLERS};
            proxy_pass http://api/upstream;
        }}
    """
    return Nginx(configuration(init, server, http))


def test_nginx_hosts_open_together_and_share_one_probe(agent, fleet):
    with gateway() as first, gateway() as second, gateway() as third:
        hosts = [first, second, third]

        def answers():
            return [host.get("/api").status for host in hosts]

        for host in hosts:
            (host.folder / "broken").touch()
            agent(host.folder / "store")
        assert answers() == [500] * 3
        wait_for(lambda: hosts_of(fleet) == 3)
        first.reload()
        assert [answers() for _ in range(3)] == [[500] * 3] * 3
        breakers = [Store(host.folder / "store").get("api") for host in hosts]
        wait_for(lambda: [breaker.stats().reason for breaker in breakers] == ["fleet_trip"] * 3)
        assert answers() == [503] * 3

        for host in hosts:
            (host.folder / "broken").unlink()
        fleet.trip("api", 0.5)
        wait_for(lambda: second.get("/api").status == 200)
        wait_for(lambda: [breaker.state for breaker in breakers] == ["closed"] * 3)
        assert [breaker.stats().successes for breaker in breakers] == [0, 1, 0]
        assert answers() == [200] * 3

        fleet.force_open("api")
        wait_for(lambda: answers() == [503] * 3)


def test_a_killed_agent_leaves_the_host_to_itself_until_the_next(agent, fleet, tmp_path):
    breaker = Breaker("api", store=tmp_path / "store", cooldown=1)
    first = agent(tmp_path / "store")
    wait_for(lambda: hosts_of(fleet))
    fleet.force_open("api")
    wait_for(lambda: breaker.state == "forced_open")
    first.kill()
    wait_for(lambda: breaker.state == "half_open")
    assert breaker.call(int, "7") == 7
    assert breaker.state == "closed"
    metrics = tripcoil("metrics", tmp_path / "store").stdout
    assert float(metrics.split('tripcoil_sync_age_seconds{breaker="api"} ')[1].split()[0]) > 1.5
    wait_for(lambda: breaker.stats().sync_age > 2)
    second = agent(tmp_path / "store")
    wait_for(lambda: breaker.state == "forced_open" and breaker.stats().sync_age < 1)
    second.terminate()
    assert second.stderr.read().count("had not been synced") == 1


def test_two_agents_on_one_store_count_once(agent, fleet, tmp_path):
    breaker = Breaker("api", store=tmp_path / "store", window=300)
    agents = [agent(tmp_path / "store", "--interval", "0.02") for _ in range(2)]
    assert all("serving" in each.stderr.readline() for each in agents)
    wait_for(lambda: hosts_of(fleet))
    for calls, stopped in enumerate(agents, 1):
        stopped.send_signal(signal.SIGSTOP)
        fleet.reset("api")
        fleet.force_open("api")
        wait_for(lambda: breaker.state == "forced_open")
        stopped.send_signal(signal.SIGCONT)
        fleet.reset("api")
        wait_for(lambda: breaker.stats().reason == "reset")
        for _ in range(calls * 100):
            breaker.call(int)
        wait_for(lambda calls=calls: fleet.status("api")["calls_in_window"] >= calls * 100)
        assert (fleet.status("api")["calls_in_window"], hosts_of(fleet)) == (calls * 100, 1)


def test_the_example_waits_for_an_operator(spawn, server, fleet):
    process = spawn([sys.executable, ROOT / "examples" / "fleet_sync.py"], **{VARIABLE: server.url})
    wait_for(lambda: fleet.names() == ["payments"])
    fleet.force_open("payments")
    assert (process.wait(20), process.stdout.read()) == (0, "payments is forced_open\n")


def test_it_follows_a_store_that_is_replaced(agent, fleet, tmp_path):
    Breaker("api", store=tmp_path / "store")
    agent(tmp_path / "store")
    wait_for(lambda: hosts_of(fleet))
    fleet.force_open("api")
    (tmp_path / "store").unlink()
    breaker = Breaker("api", store=tmp_path / "store")
    wait_for(lambda: breaker.state == "forced_open")


def test_the_commands_act_on_the_fleet(agent, server, tmp_path):
    breaker = Breaker("GitHub API", store=tmp_path / "store")
    agent(tmp_path / "store", "--namespace", "eu west")
    where = ["--redis", server.url, "--namespace", "eu west"]
    wait_for(lambda: "GitHub API" in tripcoil("status", *where).stdout)
    states = {"trip": "open", "force-open": "forced_open", "disable": "disabled", "reset": "closed"}
    for command, state in states.items():
        done = tripcoil(command, *where, "GitHub API")
        assert (done.returncode, f"-> {state}" in done.stdout) == (0, True), done.stderr
        wait_for(lambda state=state: breaker.state == state)
    [status] = json.loads(tripcoil("status", *where, "--json").stdout)
    assert [status[key] for key in ("name", "state", "reason", "hosts")] == [
        "GitHub API",
        "closed",
        "reset",
        1,
    ]
    assert "reset" in tripcoil("status", *where, "GitHub API").stdout

    mistyped = tripcoil("trip", *where, "GitHub APO")
    assert (mistyped.returncode, 'did you mean "GitHub API"' in mistyped.stderr) == (3, True)
    assert tripcoil("status", "--redis", server.url, "--json").stdout == "[]\n"


def test_the_url_may_come_from_the_environment_and_its_password_stays_there(
    new_server, spawn, tmp_path
):
    server = new_server(password="hunter/2")
    added = {VARIABLE: f"redis://:hunter%2F2@127.0.0.1:{server.port}"}
    Breaker("api", store=tmp_path / "store")
    process = spawn([*COMMAND, "sync", tmp_path / "store"], **added)
    shown = wait_for(lambda: tripcoil("status", "--fleet", **added).stdout)
    server.stop()
    log = process.stderr.readline() + process.stderr.readline()
    failed = tripcoil("status", "--fleet", **added)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert "out of sync" in log
    assert "hunter" not in shown + log + failed.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_while_redis_is_frozen(agent, server, tmp_path, number):
    Breaker("api", store=tmp_path / "store")
    server.freeze()
    process = agent(tmp_path / "store")
    assert "serving" in process.stderr.readline()
    process.send_signal(number)
    assert process.wait(20) == 0


def test_it_refuses_to_start_with_a_clear_message(server, tmp_path):
    store, missing = tmp_path / "store", tmp_path / "missing"
    Store(store)
    for arguments, status, words in [
        ([store], 2, VARIABLE),
        ([store, "--redis", "nonsense"], 2, "must look like"),
        ([store, "--redis", server.url, "--interval", "0"], 2, "interval"),
        ([store, "--redis", server.url, "--namespace", ""], 2, "namespace"),
        ([missing, "--redis", server.url], 1, str(missing)),
    ]:
        done = tripcoil("sync", *arguments)
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert not missing.exists()
