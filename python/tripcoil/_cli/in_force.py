"""What `status` says of settings: those in force, the overrides, and workers that disagree."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tripcoil._cli.target import UNSHARED, Status
from tripcoil._cli.text import shown
from tripcoil._cli.values import listed, written
from tripcoil._overrides import Override

KEYS = ("settings", "overrides", "variants")


def details(status: Status) -> Iterator[tuple[str, list[str]]]:
    """Each heading, with its lines."""
    settings: Mapping[str, Any] = status.get("settings", {})
    on = {key: value for key, value in settings.items() if value is not None and value is not False}
    yield "settings", listed(on).split()
    yield "overrides", listed(status["overrides"]).split()
    yield "workers", [*[UNSHARED] * bool(status.get("unshared")), *_disagreement(status)]


def notes(statuses: Sequence[Status], overrides: Sequence[Override]) -> Iterator[str]:
    """For the foot of a table. An override is listed even if no breaker has its name any more."""
    for name, from_fleet, changes in sorted(overrides, key=lambda row: row[:2]):
        yield f"{'fleet ' * from_fleet}override of {shown(name)}: {listed(changes)}"
    for status in statuses:
        if status.get("unshared"):
            yield f"workers of {shown(status['name'])} {UNSHARED}"
        for line in _disagreement(status):
            yield f"workers of {shown(status['name'])} {line}"


def _disagreement(status: Status) -> Iterator[str]:
    variants = status.get("variants", ())
    for variant in variants:
        usual, own = status["settings"], variant["settings"]
        differences = [
            f"{key}={written(own.get(key))}, not {written(usual.get(key))}"
            for key in usual | own
            if own.get(key) != usual.get(key)
        ]
        if differences:
            yield f"disagree: some have {'; '.join(differences)}"
    for variant in variants:
        if variant["conflict"]:
            who = "some" if len(variants) > 1 else "all"
            yield f"ignore an override: for {who}, {variant['conflict']}"
