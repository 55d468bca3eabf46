"""Database and Redis servers of the tests' own, on loopback, to stop, pause and restart."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PASSWORD = "hunter2"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def counts(breaker):
    stats = breaker.stats()
    return stats.successes, stats.failures


class Process:
    account = None  # whom to run as
    stop_signal = signal.SIGKILL

    def start(self):
        self.process = self.run(subprocess.Popen, self.command)
        wait_for(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, f"{self.command[0]} did not start"

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def run(self, how, command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return how(command, user=self.account, cwd=self.folder, **quiet, **options)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def paused(self):
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)  # for its last thread
        children = [int(c) for c in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        try:
            for child in children:
                os.kill(child, signal.SIGSTOP)
            yield
        finally:
            for each in (*children, pid):
                os.kill(each, signal.SIGCONT)


class SqlServer(Process):
    account = "nobody" if os.geteuid() == 0 else None  # they refuse to run as root

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp())  # pytest's folders are closed to other users
        if self.account:
            shutil.chown(self.folder, self.account)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        if self.account:
            shutil.chown(self.folder / name, self.account)

    def url(self, driver, password=PASSWORD, database="postgres"):
        return f"postgresql+{driver}://shop:{password}@127.0.0.1:{self.port}/{database}"


class PostgreSQL(SqlServer):
    stop_signal = signal.SIGINT

    def __init__(self, language=None):
        super().__init__()
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        self.write("password", PASSWORD)
        create = "-D data -U shop --pwfile password -A password --no-sync --no-locale -E UTF8"
        self.run(subprocess.run, [self.programs / "initdb", *create.split()], check=True)
        self.command = [self.programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1"]
        self.command += ["-p", str(self.port), "-k", "", "-c", "shared_buffers=1MB"]
        if language:  # gettext obeys LANGUAGE in any locale but C, so none has to be installed
            self.command = ["env", f"LANGUAGE={language}", *self.command, "--lc_messages=C.UTF-8"]
        self.start()

    def is_ready(self):
        with contextlib.suppress(OSError):
            return "ready" in (self.folder / "data/postmaster.pid").read_text()

    def tell(self, sql):
        """Run a statement from outside the client that is being tested."""
        asking = [self.programs / "psql", "-XAtc", sql, self.url("").replace("+", "")]
        return subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()

    def end_sessions(self):
        others = "FROM pg_stat_activity WHERE datname IS NOT NULL AND pid <> pg_backend_pid()"
        self.tell(f"SELECT pg_terminate_backend(pid) {others}")
        wait_for(lambda: self.tell(f"SELECT count(*) {others}") == "0")


class PgBouncer(SqlServer):
    """Its database `postgres` leads to the server, and `down` leads nowhere."""

    def __init__(self, server, **settings):
        super().__init__()
        ports = {"postgres": server.port, "down": free_port()}
        lines = [f"{name} = host=127.0.0.1 port={port}" for name, port in ports.items()]
        settings |= {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"auth_type": "plain", "auth_file": "users", "pool_mode": "transaction"}
        lines += ["[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items())]
        self.write("users", f'"shop" "{PASSWORD}"\n')
        self.write("pgbouncer.ini", "\n".join(["[databases]", *lines, ""]))
        self.command = ["/usr/sbin/pgbouncer", "pgbouncer.ini"]
        self.start()


class MariaDB(SqlServer):
    def __init__(self):
        super().__init__()
        common = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=4M"]
        common += ["--innodb-buffer-pool-size=8M"]
        self.run(subprocess.run, ["mariadb-install-db", *common, "--skip-test-db"], check=True)
        self.write(
            "start.sql",
            "CREATE DATABASE IF NOT EXISTS shop;\n"
            f"GRANT ALL ON *.* TO shop IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n",
        )
        self.command = ["/usr/sbin/mariadbd", *common, f"--init-file={self.folder}/start.sql"]
        self.command += ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        self.command += [f"--socket={self.folder}/socket"]
        self.start()

    def url(self, driver, password=PASSWORD, database="shop", user="shop"):
        return f"mysql+{driver}://{user}:{password}@127.0.0.1:{self.port}/{database}"


class Redis(Process):
    def __init__(self, *options, settings=os.devnull):
        self.folder = Path(tempfile.mkdtemp())
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.command = ["redis-server", settings, "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--save", "", *options]
        self.start()

    def tell(self, command):
        """The server's reply, whichever version of redis-py is being tested."""
        asking = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *command.split()]
        return subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()


def redis_cluster(*slots):
    """A node for each range of slots, such as "0 99"; for None, a replica of the first."""
    options = ["--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0"]
    options += ["--cluster-require-full-coverage", "no"]
    buses = [free_port() for _ in slots]
    nodes = [Redis(*options, "--cluster-port", str(bus)) for bus in buses]
    for number, (node, owned) in enumerate(zip(nodes, slots, strict=True)):
        node.tell(f"CLUSTER SET-CONFIG-EPOCH {number + 1}")
        if owned:
            node.tell(f"CLUSTER ADDSLOTSRANGE {owned}")
    for number, node in enumerate(nodes):
        for other, bus in zip(nodes[:number], buses, strict=False):
            node.tell(f"CLUSTER MEET 127.0.0.1 {other.port} {bus}")
    first = nodes[0].tell("CLUSTER MYID")
    for node, owned in zip(nodes, slots, strict=True):
        if not owned:
            wait_for(lambda n=node: n.tell(f"CLUSTER REPLICATE {first}") == "OK")
    for node in nodes:
        for sign in ("cluster_state:ok", "cluster_slots_ok:16384"):
            wait_for(lambda n=node, s=sign: s in n.tell("CLUSTER INFO"))
    return nodes
