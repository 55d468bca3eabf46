"""Routes: the proxy or the Unix socket by which an HTTP client reaches a server, or "" for neither.

One URL by two routes is two dependencies. A route never holds a proxy's credentials.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.request import getproxies

_NAMES_A_SOCKET = re.compile("sock|uds|unix|^_?path$")


def proxy_route(url: object) -> str:
    """The `host[:port]` in a proxy's URL, which may lack its scheme, or be None."""
    server = str(url or "").rpartition("@")[2].rpartition("://")[2].partition("/")[0]
    return server.lower().removesuffix(":80").removesuffix(":443")


def configured_proxies(proxies: Mapping[str, Any] | None, trusts_environment: bool) -> set[str]:
    """The routes among a client's proxies by scheme, and among the environment's."""
    given = [*(proxies or {}).items(), *(getproxies() if trusts_environment else {}).items()]
    return {proxy_route(url) for scheme, url in given if scheme not in ("no", "no_proxy")}


def socket_route(attributes: Mapping[str, Any]) -> str:
    """urllib3 has no Unix sockets. What adds them, as Docker's SDK does, keeps a `socket_path`."""
    for name, value in attributes.items():
        if isinstance(value, str | os.PathLike) and _NAMES_A_SOCKET.search(name):
            path = os.fsdecode(value)
            if "://" not in path:  # or it is the request's URL, which then tells the socket
                return path
    return ""
