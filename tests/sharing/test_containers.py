"""Processes in namespaces of their own, as containers are, and a disk that is really full."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from tripcoil import Breaker, RejectedError

from ..servers import wait_for

UNSHARE = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]

WORKER = """
import os, sys
from tripcoil import Breaker, RejectedError

breaker = Breaker("payments", store=sys.argv[1], max_concurrent=2, probe_timeout=3600)
assert os.getpid() == 1
permits = []
for _ in sys.stdin:
    try:
        permits.append(breaker.acquire())
        print("admitted", flush=True)
    except RejectedError as error:
        print(type(error).__name__, flush=True)
"""

BOOT_ID = "/proc/sys/kernel/random/boot_id"
NO_PROC = "mount -t tmpfs none /proc"
OWN_BOOT_ID = f"cat /proc/sys/kernel/random/uuid >id && mount --bind id {BOOT_ID}"

ON_A_FULL_DISK = """
import contextlib, errno, os, pathlib, pytest
from tripcoil import Breaker, Store

with pytest.raises(OSError, match='"large" cannot be created') as refusal:
    Store("large")
assert (refusal.value.errno, os.listdir()) == (errno.ENOSPC, [])

store = Store("small", capacity=100)
os.system("cp --sparse=always small sparse")
with contextlib.suppress(OSError):
    pathlib.Path("filler").write_bytes(bytes(4 << 20))
assert os.statvfs(".").f_bavail == 0
for number in range(100):
    for _ in range(8):
        Breaker(str(number), store=store, slow_call=1).call(int)
assert store.get("99").stats().successes == 8

with pytest.raises(OSError, match="cannot be given its disk space"):
    Store("sparse")
"""


@pytest.fixture
def container():
    trial = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"this host allows no namespaces: {trial.stderr}")
    with ExitStack() as stack:

        def start(code, *args, setup="true", options=()):
            shell = ["sh", "-c", f'{setup} && exec "$@"', "sh"]
            command = [*UNSHARE, *options, *shell, sys.executable, "-c", code, *args]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(params=["true", NO_PROC], ids=["proc", "no-proc"])
def worker(request, container, store):
    return lambda: container(WORKER, store, setup=request.param)


def call(worker):
    print(file=worker.stdin, flush=True)
    return worker.stdout.readline().strip()


def test_workers_with_one_pid_share_a_bulkhead_and_notice_a_death(worker, store):
    first, second = worker(), worker()
    assert [call(first), call(second)] == ["admitted"] * 2
    assert [call(first), call(second)] == ["BulkheadFullError"] * 2
    outside = Breaker("payments", store=store, max_concurrent=2)
    with pytest.raises(RejectedError):
        outside.acquire()
    first.kill()
    wait_for(lambda: call(second) == "admitted")
    assert (call(second), outside.stats().in_flight) == ("BulkheadFullError", 2)


def test_a_probe_is_held_across_containers_until_its_own_dies(worker, store):
    Breaker("payments", store=store).trip(0)
    first, second = worker(), worker()
    assert [call(first), call(second)] == ["admitted", "CircuitOpenError"]
    first.kill()
    wait_for(lambda: call(second) == "admitted")


@pytest.mark.parametrize(
    ("setup", "running"), [(NO_PROC, True), (NO_PROC, False), (OWN_BOOT_ID, True)]
)
def test_a_container_is_no_reboot(container, store, tmp_path, monkeypatch, setup, running):
    monkeypatch.chdir(tmp_path)
    outside = Breaker("payments", store=store)
    outside.trip(600)
    if not running:
        del outside
    assert call(container(WORKER, store, setup=setup)) == "CircuitOpenError"
    assert Breaker("payments", store=store).state == "open"


@pytest.mark.parametrize("setup", [NO_PROC, OWN_BOOT_ID], ids=["no-id", "own-id"])
def test_a_reboot_is_noticed_in_a_container(container, store, tmp_path, monkeypatch, setup):
    monkeypatch.chdir(tmp_path)
    after_a_day = ["--time", "--monotonic=86400"]
    if container("", options=after_a_day).wait(60):
        pytest.skip("this host has no time namespaces")
    trip = "import sys, tripcoil; tripcoil.Breaker('payments', store=sys.argv[1]).trip(600)"
    assert container(trip, store, setup=setup, options=after_a_day).wait(60) == 0
    assert call(container(WORKER, store, setup=setup)) == "admitted"


def test_a_full_disk_is_an_error_at_open_and_harmless_afterwards(container, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    setup = "mkdir disk && mount -t tmpfs -o size=4m none disk && cd disk"
    assert container(ON_A_FULL_DISK, setup=setup).wait(60) == 0


def test_a_store_on_btrfs_is_overwritten_in_place(tmp_path):
    def run(script):
        command = ["unshare", "--mount", "sh", "-ec", script, sys.executable]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    mount = "mount -o loop image disk"
    trial = run(f"mkdir disk; truncate -s 128M image; /sbin/mkfs.btrfs -q image; {mount}")
    if trial.returncode:
        pytest.skip(f"this host cannot mount Btrfs: {trial.stderr}")
    make = """"$0" -c 'import tripcoil; tripcoil.Store("disk/store", capacity=1)'"""
    flags, _ = run(f"{mount}; {make}; lsattr disk/store").stdout.split()
    assert "C" in flags
