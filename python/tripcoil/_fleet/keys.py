"""The names of a fleet's keys, in format version 1."""

from urllib.parse import quote

from tripcoil import _core

_NAMESPACE_MAX = 255


def encode(text: str) -> str:
    """Leaves no colon to run into the next part of a key, and no brace to end its hash tag."""
    return quote(text, safe="")


def machine_of(host: str) -> str:
    """What a host counts as in the fleet's rules. Private breakers sync as MACHINE.PROCESS."""
    return host.partition(".")[0]


class Keys:
    """The namespace is the hash tag, so one script can reach all of a fleet's keys in a cluster."""

    def __init__(self, namespace: str) -> None:
        if not isinstance(namespace, str):
            raise TypeError(f"namespace must be a string, not {namespace!r}")
        if not 0 < len(namespace.encode()) <= _NAMESPACE_MAX:
            raise ValueError(
                f"namespace must have 1 to {_NAMESPACE_MAX} bytes, not {_core.quote(namespace)}"
            )
        self.namespace = namespace
        self._prefix = f"tripcoil:1:{{{encode(namespace)}}}:"
        self.hosts = self._prefix + "hosts"
        self.names = self._prefix + "names"
        self.manual = self._prefix + "manual"
        self.changes = self._prefix + "changes"
        self.overrides = self._prefix + "overrides"

    def agent(self, host: str) -> str:
        return f"{self._prefix}agent:{host}"

    def state(self, encoded_name: str) -> str:
        return f"{self._prefix}state:{encoded_name}"

    def window(self, encoded_name: str) -> str:
        return f"{self._prefix}window:{encoded_name}"
