"""One breaker for every worker, through reloads, restarts and kills."""

import os
import signal
import stat
from pathlib import Path

from tripcoil import Store

from ..servers import wait_for
from .harness import ROCKS, configuration
from .test_proxy import RECORD, proxy

SERVED_BY = "header_filter_by_lua_block { ngx.header.worker = ngx.worker.pid() }"


def test_threshold_5_means_5_calls_across_unprivileged_workers(nginx, backend):
    backend.status = 500
    gateway = nginx("failure_threshold = 5", SERVED_BY + RECORD + proxy(backend.address))
    assert [gateway.get_recorded("/") for _ in range(40)] == [500] * 5 + [503] * 35
    assert gateway.log().count("closed -> open") == 1

    answers = [gateway.get("/") for _ in range(100)]
    workers = {answer.headers["worker"] for answer in answers}
    assert ({answer.status for answer in answers}, len(workers)) == ({503}, 4)
    for worker in workers:
        assert "Uid:\t0\t" not in Path(f"/proc/{worker}/status").read_text()
    store = (gateway.folder / "store").stat()
    assert (stat.S_IMODE(store.st_mode), store.st_uid) == (0o600, os.geteuid())


def test_the_count_and_the_deadline_survive_a_kill_a_reload_and_a_restart(nginx, backend):
    backend.status = 500
    gateway = nginx("failure_threshold = 4, cooldown = 600", RECORD + proxy(backend.address))
    gateway.expected_trouble = "exited on signal 9"

    def kill():
        old = wait_for(lambda: len(workers := gateway.workers()) == 4 and workers)
        for worker in old:
            os.kill(worker, signal.SIGKILL)
        wait_for(lambda: not gateway.workers() & old)

    def restart():
        gateway.stop()
        gateway.start()

    for upset in (kill, gateway.reload, restart):
        assert gateway.get_recorded("/") == 500
        upset()
    assert gateway.get_recorded("/") == 500

    for upset in (kill, gateway.reload, gateway.reload, restart):
        before = gateway.stats()["retry_after"]
        upset()
        assert gateway.get("/").status == 503
        assert 500 < gateway.stats()["retry_after"] < before
    assert len(backend.hits) == 4


def test_a_killed_worker_gives_back_its_place_in_the_bulkhead(nginx, backend):
    gateway = nginx("max_concurrent = 1", RECORD + proxy(backend.address))
    gateway.expected_trouble = "exited on signal 9"
    with gateway.send("/?hang=1"):
        gateway.expect(in_flight=1)
        for worker in gateway.workers():
            os.kill(worker, signal.SIGKILL)
        gateway.expect(in_flight=0)
    wait_for(lambda: gateway.get_recorded("/") == 200)


def test_an_old_worker_keeps_its_place_and_records_after_a_reload(nginx, backend):
    gateway = nginx("max_concurrent = 1", RECORD + proxy(backend.address))
    with gateway.send("/?hang=1"):
        gateway.expect(in_flight=1)
        old = wait_for(lambda: len(workers := gateway.workers()) == 4 and workers)
        gateway.process.send_signal(signal.SIGHUP)
        wait_for(lambda: len(gateway.workers() & old) == 1)
        assert gateway.get("/").status == 503
        backend.released.set()
        gateway.expect(successes=1, in_flight=0)
    wait_for(lambda: not gateway.workers() & old)


def test_a_worker_opens_by_path_a_store_that_the_master_opened(run_conf):
    server = """location = / { content_by_lua_block {
        tripcoil.breaker("late", { store = STORE, max_concurrent = 50 }):call(tostring, 1)
    } }
    location = /metrics { content_by_lua_block { ngx.print(tripcoil.prometheus()) } }"""
    init = "tripcoil.store(STORE) collectgarbage() collectgarbage()"
    gateway = run_conf(configuration(init, server))
    gateway.get("/")
    for _ in range(20):
        assert 'calls_total{breaker="late",outcome="success"} 1\n' in gateway.get("/metrics").text


def test_a_reload_onto_other_lua_files_is_refused_and_the_old_workers_go_on(nginx, backend):
    gateway = nginx("", RECORD + proxy(backend.address))
    gateway.expected_trouble = "init_by_lua"
    installed = (ROCKS / "share/lua/5.1/tripcoil/internal/core.lua").read_text()
    (gateway.folder / "tripcoil/internal").mkdir(parents=True)
    (gateway.folder / "tripcoil/internal/core.lua").write_text(
        installed.replace('VERSION = "', 'VERSION = "9')
    )
    gateway.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "restart the process" in gateway.log())
    assert gateway.get_recorded("/") == 200
    gateway.expect(successes=1)


def test_the_environment_reaches_workers_without_an_env_directive(nginx, backend, monkeypatch):
    monkeypatch.setenv("TRIPCOIL_SHADOW", "1")
    backend.status = 500
    late = """location /late { content_by_lua_block {
        ngx.print(tostring(require("tripcoil").new("late").settings.shadow))
    } }"""
    gateway = nginx("failure_threshold = 2", RECORD + proxy(backend.address) + late)
    assert [gateway.get_recorded("/") for _ in range(5)] == [500] * 5
    assert gateway.get("/late").text == "true"
    store = Store._view(gateway.folder / "store")
    assert [store.get(name).stats().shadow_failures for name in store.names()] == [3]
