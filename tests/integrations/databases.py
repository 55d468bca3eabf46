"""Database servers of the tests' own, on loopback, to stop, pause and restart."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

from ..servers import Server, free_port, wait_for

PASSWORD = "hunter2"


def counts(breaker):
    stats = breaker.stats()
    return stats.successes, stats.failures


class SqlServer(Server):
    account = "nobody" if os.geteuid() == 0 else None  # they refuse to run as root

    def write(self, name, text):
        (self.folder / name).write_text(text)
        if self.account:
            shutil.chown(self.folder / name, self.account)

    def url(self, driver, password=PASSWORD, database="postgres"):
        return f"postgresql+{driver}://shop:{password}@127.0.0.1:{self.port}/{database}"


class PostgreSQL(SqlServer):
    def __init__(self, language=None):
        super().__init__()
        self.dsn = self.url("").replace("+", "")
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

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def tell(self, sql):
        """Run a statement from outside the client that is being tested."""
        asking = [self.programs / "psql", "-XAtc", sql, self.dsn]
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
