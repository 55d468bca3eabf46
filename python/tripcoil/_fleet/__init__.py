"""One breaker for many hosts. Importing this package needs only the standard library.

Redis stores and compares; every rule is judged on a host, by the core.

    keys, record, window   what is stored: key names, a breaker's state, a host's counts
    scripts, connection    how it is reached
    clients                the fleet's own clients of Redis
    lease                  who probes after a trip
    member, agent          one breaker's part in the fleet, and one host's exchanges
    roster, service        which hosts a Sync serves, and the thread that does so
    operator               the command line's view
"""

DEFAULT_NAMESPACE = "default"
DEFAULT_INTERVAL = 0.25
URL_VARIABLE = "TRIPCOIL_REDIS_URL"
