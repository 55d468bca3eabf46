"""The keys under which HTTP clients keep their breakers: normalised, short and without secrets."""

from __future__ import annotations

import contextlib
import hashlib
import ipaddress
import re
from urllib.parse import urlsplit

import idna

from tripcoil._core import Breaker
from tripcoil._group import Group

_NAME_BYTES = 255
_DIGEST_BYTES = 16
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HANDSHAKE_SCHEMES = {"ws": "http", "wss": "https"}


def origin(url: str) -> str:
    """Return `scheme://host[:port]`, spelled one way. Raises ValueError if `url` has none."""
    parts = urlsplit(url)
    if not parts.scheme or not parts.hostname:
        raise ValueError("expected a URL with a scheme and a host, such as https://example.com")
    scheme = _HANDSHAKE_SCHEMES.get(parts.scheme, parts.scheme)
    port = "" if parts.port in (None, _DEFAULT_PORTS.get(scheme)) else f":{parts.port}"
    return f"{scheme}://{_host(parts.hostname)}{port}"


def _host(host: str) -> str:
    if ":" in host:
        return f"[{ipaddress.IPv6Address(host)}]"
    if not host.isascii():
        with contextlib.suppress(UnicodeError):
            return idna.encode(host, uts46=True).decode()
    return host


def without_credentials(key: str, url: str) -> str:
    """Take the `user:password@` of `url` out of a key that a user's function made from it."""
    credentials = re.match(r"[^/]*//([^/?#]*@)", url)
    if credentials is None:
        return key
    return re.sub(re.escape(credentials[1]), "", key, flags=re.IGNORECASE)


def room_for_keys(group_name: str) -> int:
    """The bytes that a member's name, `name[key]`, leaves for the key."""
    room = _NAME_BYTES - len(f"{group_name}[]".encode())
    if room < 2 * _DIGEST_BYTES:
        most = _NAME_BYTES - len("[]") - 2 * _DIGEST_BYTES
        raise ValueError(
            f"name must be at most {most} bytes, to leave room for keys: {group_name!r}"
        )
    return room


def shortened(key: str, room: int) -> str:
    """Fit a key into `room` bytes of UTF-8. Long keys end in a digest, so they stay distinct."""
    encoded = key.encode(errors="backslashreplace")
    if len(encoded) > room:
        digest = hashlib.sha256(encoded).hexdigest()[:_DIGEST_BYTES]
        encoded = encoded[: room - _DIGEST_BYTES - 1] + f"~{digest}".encode()
    return encoded.decode(errors="ignore")


class Origins(Group):
    """A group in which any URL finds the breaker of its origin."""

    def _key(self, url: str) -> str:
        if not isinstance(url, str):
            raise TypeError(f"a URL must be a string, not {type(url).__name__}")
        if super().__contains__(url):
            return url
        return shortened(origin(url), room_for_keys(self.name))

    def __getitem__(self, key: str) -> Breaker:
        return super().__getitem__(self._key(key))

    def __contains__(self, key: object) -> bool:
        with contextlib.suppress(ValueError):
            return isinstance(key, str) and super().__contains__(self._key(key))
        return False
