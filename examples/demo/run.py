"""Runs each client against a local server that answers three requests, fails four, and recovers."""

import itertools
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

HERE = Path(__file__).parent
CLIENTS: dict[str, list[str | Path]] = {
    "Python": [sys.executable, "-u", HERE / "client.py"],
    "Lua 5.4": ["lua5.4", HERE / "client.lua"],
    "LuaJIT": ["luajit", HERE / "client.lua"],
}


def flaky_server() -> HTTPServer:
    statuses = itertools.chain([200] * 3, [500] * 4, itertools.repeat(200))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(next(statuses))
            self.end_headers()
            self.wfile.write(b"fresh price")

        def log_message(self, *args: object) -> None:
            pass

    return HTTPServer(("127.0.0.1", 0), Handler)


def main() -> None:
    for language, command in CLIENTS.items():
        with flaky_server() as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            print(f"\n== {language} ==", flush=True)
            url = f"http://127.0.0.1:{server.server_port}/"
            subprocess.run([*command, url], check=True)
            server.shutdown()


if __name__ == "__main__":
    main()
