"""The keys under which clients keep their breakers: short, and without secrets."""

from __future__ import annotations

import hashlib
import re

_NAME_BYTES = 255
_DIGEST_BYTES = 16
_DEFAULT_NAME_BYTES = 128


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


def default_name(kind: str, server: object) -> str:
    """A group's name, with the server if keys do not tell it. A store knows only names."""
    return shortened(f"{kind}:{server}", _DEFAULT_NAME_BYTES) if server else kind
