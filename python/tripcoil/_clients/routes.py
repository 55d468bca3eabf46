"""Routes: the proxy or the Unix socket by which an HTTP client reaches a server, or "" for neither.

One URL by two routes is two dependencies. A route never holds a proxy's credentials.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

_NAMES_A_SOCKET = re.compile("_*((unix_?)?(socket|sock|uds)(_?(path|file))?|(unix_)?path)")
# Nothing after it is taken, since proxies are also sold as `host:port:user:password`.
_SERVER = re.compile(r"(\[[^\]]*\]|[^:/?#]*)(:[0-9]+\b)?")


def proxy_route(url: object) -> str:
    """The `host[:port]` in a proxy's URL, which may lack its scheme, or be None."""
    if not url:
        return ""
    server = _SERVER.match(str(url).rpartition("@")[2].split("://", 1)[-1])
    assert server
    return server[0].lower().removesuffix(":80").removesuffix(":443")


def environment_routes() -> frozenset[str]:
    """The proxies that all of a deployment's clients take, and which so need no name."""
    names = "http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"
    return frozenset(proxy_route(os.environ.get(name)) for name in names)


def socket_route(attributes: Mapping[str, Any]) -> str:
    """urllib3 has no Unix sockets. What adds them, as Docker's SDK does, keeps a `socket_path`."""
    for name, value in attributes.items():
        if isinstance(value, str | os.PathLike) and _NAMES_A_SOCKET.fullmatch(name):
            path = os.fsdecode(value)
            if "://" not in path:  # or it is the request's URL, which then tells the socket
                return path
    return ""
