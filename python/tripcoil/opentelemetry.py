"""The breakers' metrics, as OpenTelemetry's observable instruments."""

from __future__ import annotations

import functools

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter

from tripcoil import _core, _metrics

__all__ = ["instrument"]


def instrument(meter_provider: MeterProvider | None = None) -> None:
    """Report every breaker at each collection, by default through the global provider."""
    meter = get_meter("tripcoil", _core.VERSION, meter_provider)
    unreported: dict[str, _metrics.Series] = {}

    # One reading serves a whole collection. A metric that is asked for again begins the next.
    def observe(name: str, _options: CallbackOptions) -> list[Observation]:
        series = unreported.pop(name, None)
        if series is None:
            reading = _metrics.read()
            series = reading.pop(name)
            unreported.update(reading)
        return [Observation(value, labels) for labels, value in series]

    for name, text, _, counter in _core.METRICS:
        callbacks = [functools.partial(observe, name)]
        if counter:
            meter.create_observable_counter(name, callbacks, description=text)
        else:
            meter.create_observable_gauge(name, callbacks, description=text)
