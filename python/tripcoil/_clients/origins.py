"""Origins, the default keys of HTTP clients, each spelled one way."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from urllib.parse import urlsplit

from tripcoil import Breaker
from tripcoil._clients.keys import room_for_keys, shortened
from tripcoil._clients.sharing import SharedGroup

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HANDSHAKE_SCHEMES = {"ws": "http", "wss": "https"}
_BEFORE_THE_PATH = re.compile(r"[^/?#]*//[^/?#]*")


def address_of(url: str) -> str:
    """The part of a URL that all requests to its server share: what comes before the path."""
    start = _BEFORE_THE_PATH.match(url)
    return start[0] if start else ""


def origin(url: str) -> str:
    """Return `scheme://host[:port]`, spelled one way. Raises ValueError if `url` has none."""
    parts = urlsplit(address_of(url))
    if not parts.scheme or not parts.hostname:
        raise ValueError("expected a URL with a scheme and a host, such as https://example.com")
    scheme = _HANDSHAKE_SCHEMES.get(parts.scheme, parts.scheme)
    port = "" if parts.port in (None, _DEFAULT_PORTS.get(scheme)) else f":{parts.port}"
    return f"{scheme}://{_host(parts.hostname)}{port}"


def _host(host: str) -> str:
    if ":" in host:
        return f"[{ipaddress.IPv6Address(host)}]"
    if not host.isascii():
        with contextlib.suppress(UnicodeError, ImportError):
            import idna  # which comes with every HTTP client but botocore

            return idna.encode(host, uts46=True).decode()
    return host


class Origins(SharedGroup):
    """A group in which any URL finds the breaker of its origin."""

    def _key(self, url: str) -> str:
        if not isinstance(url, str):
            raise TypeError(f"a URL must be a string, not {type(url).__name__}; write str(url)")
        if super().__contains__(url):
            return url
        # A key may go on after the origin and a space, with a route or a model.
        start, space, rest = url.partition(" ")
        key = origin(start) + (space + rest if start == address_of(start) else "")
        return shortened(key, room_for_keys(self.name))

    def __getitem__(self, key: str) -> Breaker:
        return super().__getitem__(self._key(key))

    def __contains__(self, key: object) -> bool:
        with contextlib.suppress(ValueError):
            return isinstance(key, str) and super().__contains__(self._key(key))
        return False
