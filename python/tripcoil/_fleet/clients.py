"""The fleet's own clients of Redis, whose every request ends within a time limit."""

import copy
import sys
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, RedisCluster
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.exceptions import ResponseError
from redis.retry import Retry
from redis.sentinel import SentinelConnectionPool

TIMEOUT = 2.0

_TIMEOUTS = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
# Options that a pool adds for its own connections, and that tie them to it.
_POOLS_OWN = ("connection_pool", "orig_", "maint_notifications_pool_handler")
_BAD_URL = (
    "the Redis URL must look like redis://HOST:PORT, rediss://USER:PASSWORD@HOST:PORT/DB or "
    "unix://PATH, with a password percent-encoded and only options that redis-py knows"
)


class Address:
    """A URL of a server or of any node of a cluster. It connects at first use."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._client: Redis | RedisCluster | None = None
        try:
            parts = urlsplit(url)
            self.server = self._open(Redis)
            self.server.connection_pool.make_connection()
            # After an unescaped "/", "?" or "#", part of a password would pass for the address.
            if parts.scheme == "unix":
                sound = bool(parts.path) and not parts.netloc.rpartition("@")[2]
            else:
                sound = bool(parts.hostname) and "@" not in "".join(parts[2:])
        except Exception:
            sound = False  # The parser's own message may quote the password.
        if not sound:
            raise ValueError(_BAD_URL)
        if parts.scheme == "unix" and sys.platform == "win32":
            raise ValueError("Python has no Unix sockets on Windows: use redis://HOST:PORT")

    def _open(self, kind: Any) -> Any:
        return kind.from_url(self._url, **_TIMEOUTS)

    def client(self) -> Redis | RedisCluster:
        if self._client is None:
            try:
                self.server.execute_command("CLUSTER", "INFO")
            except ResponseError as error:
                if str(error).startswith("BUSY"):
                    raise
                self._client = self.server
            else:
                self._client = self._open(RedisCluster)
        assert self._client is not None
        return self._client

    def follow(self) -> bool:
        """Turn to the whole cluster, if an ACL has hidden it until this redirection."""
        if self._client is not self.server:
            return False
        self._client = self._open(RedisCluster)
        return True

    def reconnect(self) -> None:
        """After a failover the address leads elsewhere, but the old primary keeps its clients."""
        self.server.connection_pool.disconnect()


def like(client: Any) -> Redis | RedisCluster:
    """A client with the address and credentials of the application's, which may wait for ever."""
    if isinstance(client, RedisCluster):
        return _like_cluster(client)
    pool = client.connection_pool
    options = {k: v for k, v in pool.connection_kwargs.items() if not k.startswith(_POOLS_OWN)}
    options |= {**_TIMEOUTS, "retry": Retry(NoBackoff(), 0)}
    found_by = []
    if isinstance(pool, SentinelConnectionPool):
        sentinels = copy.copy(pool.sentinel_manager)
        sentinels.sentinels = [like(each) for each in sentinels.sentinels]
        found_by = [pool.service_name, sentinels]
    own = type(pool)(*found_by, connection_class=pool.connection_class, **options)
    return Redis(connection_pool=own)


def _like_cluster(client: Any) -> RedisCluster:
    nodes = client.nodes_manager
    new_node: Any = ClusterNode
    known = {node.name: node for node in [*client.get_nodes(), *nodes.startup_nodes.values()]}
    options = {**client.get_connection_kwargs(), **_TIMEOUTS}
    options |= {"redis_connect_func": client.user_on_connect_func, "retry": Retry(NoBackoff(), 1)}
    if nodes.from_url:  # its options are then those of a pool, and not of a Redis
        options["url"] = f"redis://{next(iter(known))}"
    return RedisCluster(
        startup_nodes=[new_node(node.host, node.port) for node in known.values()],
        address_remap=nodes.address_remap,
        require_full_coverage=False,
        **options,
    )
