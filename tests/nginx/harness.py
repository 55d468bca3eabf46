"""Runs real nginx with the Lua rock, on loopback, in a temporary folder.

Started by root, nginx has a root master and unprivileged workers. TRIPCOIL_ROCKS names another
rock tree than build/rocks, and TRIPCOIL_PRELOAD a sanitizer for nginx to load. TRIPCOIL_NGINX names
a folder with another server: the program `nginx`, its Lua files in `lualib`, and any `modules`.
"""

import contextlib
import grp
import http.client
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from ..servers import free_port, listening, wait_for

ROOT = Path(__file__).resolve().parents[2]
ROCKS = ROOT / os.environ.get("TRIPCOIL_ROCKS", "build/rocks")
SERVER = (ROOT / name) if (name := os.environ.get("TRIPCOIL_NGINX")) else None
PROGRAM = SERVER / "nginx" if SERVER else shutil.which("nginx") or "/usr/sbin/nginx"
DEBIAN_MODULES = "/usr/lib/nginx/modules"
HANDLERS = "@FOLDER@/rock/tripcoil/handlers.conf"

TEMPLATE = """
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
worker_processes %(workers)d;
events {}
http {
    init_by_lua_block {
        tripcoil, resty = require "tripcoil", require "tripcoil.resty"
        STORE = "@FOLDER@/store"
        %(init)s
    }
    %(http)s
    server {
        listen 127.0.0.1:@PORT@ reuseport;
        %(server)s
    }
}
"""


def configuration(init: str = "", server: str = "", http: str = "", workers: int = 4) -> str:
    """A whole nginx.conf. Lua has the globals `tripcoil`, `resty` and `STORE`, a path."""
    return TEMPLATE % {"init": init, "server": server, "http": http, "workers": workers}


def has(part: str) -> bool:
    """Whether nginx was built with a module, or the server's folder has a Lua file."""
    built = subprocess.run([PROGRAM, "-V"], capture_output=True, text=True, check=True).stderr
    return part in built or bool(SERVER and (SERVER / "lualib" / part).exists())


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Nginx:
    """A context manager. @PORT@ and @FOLDER@ in `conf` stand for its `port` and `folder`.

    `under` is a command, such as a profiler, that runs an nginx without a master process.
    """

    def __init__(self, conf: str, under: Sequence[str] = ()) -> None:
        self.under = under
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="tripcoil-"))
        self.folder.chmod(0o755)
        # Workers may load Lua files, and may not be allowed into the checkout.
        shutil.copytree(ROCKS / "share/lua/5.1", self.folder / "rock")
        shutil.copytree(ROCKS / "lib/lua/5.1", self.folder / "rock", dirs_exist_ok=True)
        if SERVER:
            shutil.copytree(SERVER / "lualib", self.folder / "rock", dirs_exist_ok=True)
        self.process: subprocess.Popen[bytes]
        self.configure(conf)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def configure(self, conf: str) -> None:
        temporary = "".join(
            f"{kind}_temp_path {self.folder}/{kind};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        paths = f"""http {{
            access_log off; {temporary}
            lua_package_path "{self.folder}/?.lua;{self.folder}/rock/?.lua;;";
            lua_package_cpath "{self.folder}/rock/?.so;;";"""
        conf = conf.replace("\nhttp {", "\n" + paths, 1)
        conf = re.sub(r"include \S+/tripcoil/handlers.conf", f"include {HANDLERS}", conf)
        if SERVER and (SERVER / "modules").exists():
            conf = conf.replace(DEBIAN_MODULES, f"{SERVER}/modules")
        elif SERVER:
            conf = re.sub(r"load_module .*", "", conf)
        conf = conf.replace("@PORT@", str(self.port)).replace("@FOLDER@", str(self.folder))
        (self.folder / "nginx.conf").write_text(conf)

    def start(self) -> None:
        main = f"daemon off; pid {self.folder}/pid; error_log stderr notice;"
        if os.geteuid() == 0:
            main += f"user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};"
        environment = dict(os.environ)
        if preload := os.environ.get("TRIPCOIL_PRELOAD"):
            environment.update(
                LD_PRELOAD=preload, ASAN_OPTIONS="detect_leaks=0:detect_odr_violation=0"
            )
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [
                    *self.under,
                    PROGRAM,
                    "-e",
                    "stderr",
                    "-p",
                    self.folder,
                    "-c",
                    "nginx.conf",
                    "-g",
                    main,
                ],
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        wait_for(self._listening)

    def _listening(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError("nginx did not start:\n" + self.log())
        return listening(self.port) and bool(self.under or self.workers())

    def stop(self) -> None:
        if hasattr(self, "process") and self.process.poll() is None:
            # Without a master process, nginx can sleep through a signal.
            self.process.send_signal(signal.SIGKILL if self.under else signal.SIGTERM)
            self.process.wait(30)

    def reload(self) -> None:
        """Return once every old worker has gone."""
        old = self.workers()
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: (now := self.workers()) and not now & old)

    def workers(self) -> set[int]:
        children = set()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                stat = Path(f"/proc/{pid}/stat").read_bytes()
                if int(stat.rpartition(b")")[2].split()[1]) == self.process.pid:
                    children.add(int(pid))
        return children

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def get(self, path: str, headers: dict[str, str] | None = None) -> Response:
        """Make a request on a new connection, which any worker may get."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def send(self, path: str, method: str = "GET", headers: str = "") -> socket.socket:
        """Make a request without waiting. Closing the socket aborts it."""
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        client.sendall(f"{method} {path} HTTP/1.0\r\n{headers}\r\n".encode())
        return client
