"""The samples that the exporters show, read from the core when they are asked for."""

from __future__ import annotations

from tripcoil import Breaker, _core, _live
from tripcoil._errors import StoreError
from tripcoil._events import logger

Series = list[tuple[dict[str, str], float]]


def _reported_breakers() -> list[Breaker]:
    """Every live breaker, and a handle on each other one in the stores that are in use."""
    breakers = _live.breakers()
    held = {(breaker._store, breaker.name) for breaker in breakers}
    for store in _live.stores():
        for name in store.names():
            if (store, name) in held:
                continue
            try:
                breakers.append(store.get(name))
            except KeyError:  # it has left the store since the listing
                pass
            except StoreError as error:  # raising would lose all of the application's metrics
                logger().warning("metrics leave out a breaker: %s", error)
            else:
                _live.untrack(breakers[-1])
    return breakers


def read() -> dict[str, Series]:
    """For each metric's name, the labels and the value of each of its series."""
    label_of = {name: label for name, _, label, *_ in _core.METRICS}
    series: dict[str, Series] = {name: [] for name in label_of}
    for name, breaker, label_value, value in _core.metrics_read(_reported_breakers()):
        labels = {"breaker": breaker}
        if (label := label_of[name]) and label_value:
            labels[label] = label_value
        series[name].append((labels, value))
    return series
