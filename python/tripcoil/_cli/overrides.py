"""`tripcoil set` and `tripcoil unset`."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tripcoil import Store, StoreError
from tripcoil._cli import in_force, values
from tripcoil._cli.errors import CommandError, Exit, complain
from tripcoil._cli.target import Host, fleet_of, suggesting
from tripcoil._cli.text import masked, shown
from tripcoil._core import quote
from tripcoil._overrides import Changes, Override, covers

# A store that has not been synced for this many seconds has no agent to end the fleet's overrides.
_UNSYNCED = 60


def run(args: Namespace) -> int:
    setting = args.command == "set"
    if setting and not args.words:
        if "=" in args.name and not args.name.endswith("]"):
            first = "FILE and NAME" if args.redis is None else "NAME"
            raise ValueError(f"give {first} before the settings")
        raise ValueError("give at least one SETTING=VALUE, as in cooldown=5")
    changes = values.parse(args.words) if setting else {}
    try:
        conflicts = (_on_host if args.redis is None else _on_fleet)(args, changes)
    except TypeError as error:  # an unknown setting, or a value of the wrong kind
        message = str(error).replace(", not None", ", not off")
        raise CommandError(Exit.USAGE, message) from None
    for name, cause in conflicts.items():
        complain(f"not every override of {shown(name)} is in force: {cause}")
    return Exit.NO_EFFECT if conflicts and setting else Exit.OK


def _on_host(args: Namespace, changes: Changes) -> dict[str, str]:
    """Returns, for each breaker of which a worker leaves out an override, the cause."""
    name, store = args.name, Store._attach(args.file)
    with suggesting(Host(store), f"store {quote(args.file)}", name):
        breakers = [each for each in store.names() if covers(name, each)]
        before, _ = _in_force(store, breakers[:1])
        if changes:
            store._override(name, changes, ())
        else:
            _unset_on_host(store, name, args.words, breakers)
    after, conflicts = _in_force(store, breakers)
    left = {each: found for each, fleet, found in store._overrides() if not fleet}.get(name, {})
    _report(name, left, len(breakers) - (name in breakers))
    for breaker in breakers[:1]:
        if before.get(breaker, {}).get("adaptive") and not after.get(breaker, {}).get("adaptive"):
            print("  the fixed rules now replace the default one, until unset")
        for line in _differences(before.get(breaker, {}), after.get(breaker, {})):
            print(f"  {line}")
    if not changes:
        _report_others(name, Host(store).overrides(), from_fleet=False)
    for breaker, settings in after.items():
        beaten = any(key in changes and settings.get(key) != left[key] for key in left)
        if beaten and breaker != name and breaker not in conflicts:
            complain(f"{shown(breaker)} has an override of its own, which wins")
    return conflicts


def _in_force(store: Store, names: Sequence[str]) -> tuple[dict[str, Changes], dict[str, str]]:
    """By name: the settings that most workers have, and why any of them ignores an override."""
    found, conflicts = {}, {}
    for name in names:
        with contextlib.suppress(KeyError, StoreError):  # it has just gone, or is damaged
            variants = store.get(name)._variants()
            found[name] = variants[0][0]
            if cause := next((conflict for _, _, conflict in variants if conflict), None):
                conflicts[name] = cause
    return found, conflicts


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for key in {**before, **after}:
        if (before.get(key) or None) != (after.get(key) or None):
            yield f"{key}: {values.written(before.get(key))} -> {values.written(after.get(key))}"


def _unset_on_host(store: Store, name: str, keys: Sequence[str], breakers: Sequence[str]) -> None:
    rows = Host(store).overrides()
    ages = [store.get(each).stats().sync_age for each in store.names()]
    synced = any(age is not None and age < _UNSYNCED for age in ages)
    own = [row for row in rows if row.name == name and not (row.from_fleet and synced)]
    if not own and not breakers:
        store._override(name, {}, ())  # Says that there is no such breaker, or no room for any.
    _check_overridden(name, keys, own, rows)
    for row in own:
        store._override(name, {}, keys or None, row.from_fleet)


def _check_overridden(
    name: str, keys: Sequence[str], own: Sequence[Override], rows: Sequence[Override]
) -> None:
    """Refuse to report the end of an override that is not there, or goes on elsewhere."""
    wanted: Sequence[str | None] = keys or (None,)
    for key in wanted:
        if any(key is None or key in row.changes for row in own):
            continue
        what = "override" if key is None else f"override of {quote(masked(key))}"
        elsewhere = [
            f"{'--fleet ' * row.from_fleet}{shown(row.name)}"
            for row in rows
            if (covers(row.name, name) or covers(name, row.name))
            and (key is None or key in row.changes)
        ]
        hint = f" of its own; unset {elsewhere[0]}" if elsewhere else ""
        if key is not None or elsewhere:
            raise CommandError(Exit.NO_EFFECT, f"{shown(name)} has no {what}{hint}")


def _on_fleet(args: Namespace, changes: Changes) -> dict[str, str]:
    with fleet_of(args) as fleet:
        if not changes:
            rows = fleet.overrides()
            own = [row for row in rows if row.name == args.name]
            _check_overridden(args.name, args.words, own, rows)
        left, members = fleet.override(args.name, changes, () if changes else args.words or None)
        conflicts = fleet.conflicts(args.name)
    _report(args.name, left, members)
    if not changes:
        _report_others(args.name, rows, from_fleet=True)
    return conflicts


def _report_others(name: str, rows: Sequence[Override], *, from_fleet: bool) -> None:
    """After an unset: the fleet's, the group's and the members' overrides, which it leaves."""
    others = [
        row
        for row in rows
        if (covers(row.name, name) or covers(name, row.name))
        and (row.name, row.from_fleet) != (name, from_fleet)
    ]
    for line in in_force.notes((), others):
        print(f"  remaining {line}")


def _report(name: str, left: Changes, members: int) -> None:
    whom = f" ({members} member{'s' * (members != 1)})" if members else ""
    print(f"{shown(name)}{whom}: {f'overrides {values.listed(left)}' if left else 'no overrides'}")
