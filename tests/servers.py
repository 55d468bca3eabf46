"""Ports, waits and server processes on loopback, for every suite and benchmark.

It needs only the standard library, and imports on every system.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T], seconds: float = 60) -> T:
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.01)
    return value


@contextmanager
def refusing_port() -> Iterator[int]:
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def free_port() -> int:
    with refusing_port() as port:
        return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A process with a port and a folder of its own, until `close` or the end of a `with`.

    A subclass sets `command`, and calls `start`.
    """

    command: list[Any]
    account: str | None = None  # whom to run as

    def __init__(self) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp())  # pytest's folders are closed to other users
        if self.account:
            shutil.chown(self.folder, self.account)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, how: Callable[..., T], command: list[Any], **options: Any) -> T:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return how(command, user=self.account, cwd=self.folder, **quiet, **options)

    def start(self) -> None:
        self.process = self.run(subprocess.Popen, self.command)
        wait_for(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, f"{self.command[0]} did not start"

    def is_ready(self) -> bool:
        return listening(self.port)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def freeze(self) -> None:
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)  # for its last thread
        self._signal_children(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_children(signal.SIGCONT)
        self.process.send_signal(signal.SIGCONT)

    def _signal_children(self, number: int) -> None:
        pid = self.process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), number)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.freeze()
        try:
            yield
        finally:
            self.thaw()


class Redis(Server):
    """TRIPCOIL_TEST_REDIS_SERVER names another program than redis-server."""

    def __init__(self, *options: str, config: str | Path = os.devnull) -> None:
        super().__init__()
        self.url = f"redis://{self.address}"
        self.command = [os.environ.get("TRIPCOIL_TEST_REDIS_SERVER", "redis-server"), config]
        self.command += ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *options]
        self.start()

    def tell(self, command: str) -> str:
        """The server's reply, whichever version of redis-py is being tested."""
        asking = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *command.split()]
        return subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()


def redis_cluster(*slots: str | None, new_node: Callable[..., Redis] = Redis) -> list[Redis]:
    """A node for each range of slots, such as "0 99"; for None, a replica of the first."""
    options = ["--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0"]
    options += ["--cluster-require-full-coverage", "no"]
    buses = [free_port() for _ in slots]
    nodes = [new_node(*options, "--cluster-port", str(bus)) for bus in buses]
    for number, (node, owned) in enumerate(zip(nodes, slots, strict=True)):
        node.tell(f"CLUSTER SET-CONFIG-EPOCH {number + 1}")
        if owned:
            node.tell(f"CLUSTER ADDSLOTSRANGE {owned}")
    for number, node in enumerate(nodes):
        for other, bus in zip(nodes[:number], buses, strict=False):
            node.tell(f"CLUSTER MEET 127.0.0.1 {other.port} {bus}")

    def repeat(node: Redis, command: str, sign: str) -> None:
        wait_for(lambda: sign in node.tell(command))

    for node, owned in zip(nodes, slots, strict=True):
        if not owned:
            repeat(node, f"CLUSTER REPLICATE {nodes[0].tell('CLUSTER MYID')}", "OK")
    for node in nodes:
        repeat(node, "CLUSTER INFO", "cluster_state:ok")
        repeat(node, "CLUSTER INFO", "cluster_slots_ok:16384")
    return nodes


@contextmanager
def gunicorn(
    *arguments: Any, under: Sequence[Any] = (), cwd: Path | None = None, **variables: str
) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Gives the master and its port, where connections wait until a worker is up.

    `under` is a command that runs gunicorn. The variables are added to its environment.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        command = [*under, sys.executable, "-B", "-m", "gunicorn", "--no-control-socket"]
        command += [f"--bind=fd://{descriptor}", *arguments]
        master = subprocess.Popen(
            command, cwd=cwd, env=os.environ | variables, pass_fds=[descriptor], process_group=0
        )
    try:
        yield master, port
    finally:
        with suppress(ProcessLookupError):  # the test has stopped it
            os.killpg(master.pid, signal.SIGKILL)
        master.wait()
