"""What a command acts on: one host's store, or a fleet."""

import difflib
import heapq
from argparse import Namespace
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from tripcoil import Breaker, Stats, Store, StoreError
from tripcoil._cli.errors import CommandError, Exit
from tripcoil._cli.pools import NO_ROLE, roles
from tripcoil._cli.text import masked
from tripcoil._core import host_role, quote
from tripcoil._overrides import Override, covers

if TYPE_CHECKING:
    from tripcoil._fleet.operator import Fleet

Status = Mapping[str, Any]

UNSHARED = "keep it to themselves, as the store has no room for it"


class Target(Protocol):
    """Each method that takes a name raises KeyError if no breaker has it."""

    def names(self) -> list[str]: ...
    def status(self, name: str) -> Status: ...
    def statuses(self) -> tuple[Iterable[Status], list[str]]:
        """Of every breaker, and a message for each that is damaged, once those are read."""

    def overrides(self) -> list[Override]: ...
    def trip(self, name: str, seconds: float | None) -> object: ...
    def force_open(self, name: str) -> object: ...
    def disable(self, name: str) -> object: ...
    def reset(self, name: str) -> object: ...


class Host:
    def __init__(self, store: Store) -> None:
        self.store = store

    def names(self) -> list[str]:
        return self.store.names()

    def status(self, name: str) -> Status:
        unshared = self.store._unshared()
        if name in unshared and name not in self.names():
            return _unlisted(name)
        breaker = self.store.get(name)
        pool = roles([breaker])[0]["pool"]
        peers = [] if pool is None else read_all(self.store, f"{pool}[")[0]
        status = statuses_of([breaker, *(peer for peer in peers if peer.name != name)])[0]
        return _with_settings(breaker, status, unshared)

    def statuses(self) -> tuple[Iterable[Status], list[str]]:
        """Holds one breaker at a time, but for the hosts of pools, whose shares need them all."""
        hosts = [each for each in _each(self.store, []) if host_role(each)]
        of_hosts = {each.name: role for each, role in zip(hosts, roles(hosts), strict=True)}
        damage: list[str] = []
        unshared = set(self.store._unshared())
        listed = (
            _with_settings(each, {**status_of(each), **of_hosts.get(each.name, NO_ROLE)}, unshared)
            for each in _each(self.store, damage)
        )
        unlisted = map(_unlisted, sorted(unshared.difference(self.names())))
        return heapq.merge(listed, unlisted, key=lambda status: status["name"]), damage

    def overrides(self) -> list[Override]:
        return [Override(*row) for row in self.store._overrides()]

    def trip(self, name: str, seconds: float | None) -> None:
        self.store.get(name).trip(seconds)

    def force_open(self, name: str) -> None:
        self.store.get(name).force_open()

    def disable(self, name: str) -> None:
        self.store.get(name).disable()

    def reset(self, name: str) -> None:
        self.store.get(name).reset()


def names_for(target: Target, name: str) -> list[str]:
    """The breaker of this name, or else the members of the group or pool. Raises KeyError."""
    try:
        target.status(name)
    except KeyError:
        if members := [each for each in target.names() if covers(name, each)]:
            return members
        raise
    return [name]


def status_of(breaker: Breaker) -> Status:
    stats = breaker.stats()
    return {"name": breaker.name} | {key: getattr(stats, key) for key in Stats._fields}


def _unlisted(name: str) -> Status:
    """The store knows only the name of a breaker that found no room."""
    known = {"unshared": 1, "settings": {}, "overrides": {}, "variants": []}
    return {"name": name} | dict.fromkeys(Stats._fields) | NO_ROLE | known


def _with_settings(breaker: Breaker, status: Status, unshared: Container[str]) -> Status:
    """Adds the settings that most running workers have in force."""
    variants = [
        {"handles": processes, "settings": settings, "conflict": conflict}
        for settings, processes, conflict in breaker._variants()
    ]
    return {
        **status,
        "unshared": 1 if breaker.name in unshared else None,
        "settings": variants[0]["settings"],
        "overrides": breaker._overrides(),
        "variants": variants,
    }


def statuses_of(breakers: Sequence[Breaker]) -> list[Status]:
    """With their places in pools, which needs all the hosts of each."""
    pairs = zip(breakers, roles(breakers), strict=True)
    return [{**status_of(breaker), **role} for breaker, role in pairs]


def read_all(store: Store, prefix: str = "") -> tuple[list[Breaker], list[str]]:
    """The breakers, and a message for each that is damaged, so that it does not hide the rest."""
    damage: list[str] = []
    return list(_each(store, damage, prefix)), damage


def _each(store: Store, damage: list[str], prefix: str = "") -> Iterator[Breaker]:
    for name in store.names():
        try:
            if name.startswith(prefix):
                yield store.get(name)
        except KeyError:  # it has left the store since the listing
            pass
        except StoreError as error:
            damage.append(str(error))


@contextmanager
def opened(args: Namespace, *, writable: bool) -> Iterator[Target]:
    """Attach to the target. An unknown name or a failure of Redis ends the command."""
    if args.redis is None:
        host = Host(Store._attach(args.file) if writable else Store._view(args.file))
        with suggesting(host, f"store {quote(args.file)}", args.name):
            yield host
    else:
        with fleet_of(args) as fleet:
            yield fleet


@contextmanager
def fleet_of(args: Namespace) -> Iterator["Fleet"]:
    from tripcoil._fleet.operator import Fleet, FleetError

    try:
        fleet = Fleet(args.redis, args.namespace)
        with suggesting(fleet, f"fleet {quote(masked(args.namespace))}", args.name):
            yield fleet
    except FleetError as error:
        raise CommandError(Exit.UNUSABLE, str(error)) from None


@contextmanager
def suggesting(target: Target, where: str, name: str | None) -> Iterator[None]:
    try:
        yield
    except KeyError:
        if name is None:
            raise
        if isinstance(target, Host) and name in target.store._unshared():
            message = f"{where} cannot reach {quote(name)}: its workers {UNSHARED}"
            raise CommandError(Exit.NO_EFFECT, message) from None
        hint = _hint(name, target.names())
        typed = quote(masked(name) if "://" in name else name)
        message = f"{where} has no breaker named {typed}; {hint}"
        raise CommandError(Exit.NO_SUCH_BREAKER, message) from None


def _hint(name: str, names: list[str]) -> str:
    if member := next((known for known in names if known != name and covers(name, known)), None):
        return f"that is a group or a pool, so name one of its members, such as {quote(member)}"
    groups = [known.partition("[")[0] for known in names if known.endswith("]")]
    by_folded = {known.casefold(): known for known in (*groups, *names) if known}
    typed = name.casefold()
    close = difflib.get_close_matches(typed, by_folded) or [
        known for known in by_folded if typed in known
    ]
    if close:
        return f"did you mean {' or '.join(quote(by_folded[known]) for known in close[:3])}?"
    return "tripcoil status lists them" if names else "it has none yet"
