"""The breakers' metrics, as OpenTelemetry's observable instruments, and their events on spans."""

from __future__ import annotations

import functools

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter
from opentelemetry.trace import get_current_span

from tripcoil import BulkheadFullError, CallEvent, RejectedError, StateEvent, _core, _metrics, on
from tripcoil._events import logger

__all__ = ["instrument"]

# The SDK keeps 2,000 series for each instrument, and a breaker has 16 buckets. So the breakers are
# spread over many meters, all made at the start: the SDK deadlocks if a callback makes one's
# instruments. It never frees a series, so their number also bounds the memory that it takes.
_METERS, _NAMES_PER_METER = 60, 100

# A collection that runs out of time loses all of the application's metrics.
_SHARE_OF_TIMEOUT_TO_SPARE = 0.1


def instrument(meter_provider: MeterProvider | None = None) -> None:
    """Report every breaker at each collection, by default through the global provider.

    From then on, each rejection and transition is also an event on the current span.
    """
    _annotate_spans()
    # Differing only in version, they have the name that views select, and the same labels.
    versions = [_core.VERSION, *(f"{_core.VERSION}+{number}" for number in range(1, _METERS))]
    meters = [get_meter("tripcoil", version, meter_provider) for version in versions]
    readings = _Readings()
    # The API has no observable histogram. As gauges, the parts of one keep Prometheus's names.
    for name, text, _, counter, unit, _ in _core.METRICS:
        for number, meter in enumerate(meters):
            create = meter.create_observable_counter if counter else meter.create_observable_gauge
            create(name, [functools.partial(readings.observe, name, number)], unit, text)


class _Readings:
    """Divides one reading among the instruments. One that asks again begins the next."""

    def __init__(self) -> None:
        self._meter_of: dict[str, int] = {}
        self._unreported: dict[tuple[str, int], _metrics.Series] = {}
        self._millis_to_spare = 0.0
        self._warned: set[str] = set()

    def observe(self, metric: str, meter: int, options: CallbackOptions) -> list[Observation]:
        if (metric, meter) not in self._unreported:
            self._millis_to_spare = options.timeout_millis * _SHARE_OF_TIMEOUT_TO_SPARE
            self._read()
        series = self._unreported.pop((metric, meter))
        if series and options.timeout_millis < self._millis_to_spare:
            self._warn("some series, since the collection would pass its reader's timeout")
            return []
        return [Observation(value, labels) for labels, value in series]

    def _read(self) -> None:
        reading = _metrics.read()
        self._unreported = {(metric, meter): [] for metric in reading for meter in range(_METERS)}
        for metric, series in reading.items():
            for labels, value in series:
                if (meter := self._meter_for(labels["breaker"])) is not None:
                    self._unreported[metric, meter].append((labels, value))

    def _meter_for(self, name: str) -> int | None:
        """A name keeps its meter for good, as the SDK keeps its series."""
        known = len(self._meter_of)
        if name in self._meter_of or known < _METERS * _NAMES_PER_METER:
            return self._meter_of.setdefault(name, known // _NAMES_PER_METER)
        self._warn(f"new breakers, since its SDK holds {known:,} names and never frees one")
        return None

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            logger().warning("OpenTelemetry leaves out %s; tripcoil.prometheus would not", what)


@functools.cache
def _annotate_spans() -> None:
    on("rejected", _note_rejection)
    on("state", _note_transition)


def _note_rejection(event: CallEvent) -> None:
    error = event.error
    if get_current_span().is_recording() and isinstance(error, RejectedError):
        _add_event(
            "tripcoil.rejected",
            breaker=event.breaker.name,
            rejection="full" if isinstance(error, BulkheadFullError) else "open",
            state=str(error.args[2]),
            reason=error.args[3],
            cause=error.cause,
            retry_after=error.retry_after,
            shadow=event.breaker.settings["shadow"],
        )


def _note_transition(event: StateEvent) -> None:
    _add_event(
        "tripcoil.transition",
        breaker=event.breaker.name,
        old=event.old.value,
        new=event.new.value,
        reason=event.reason,
        cause=event.cause,
    )


def _add_event(name: str, **fields: str | float | None) -> None:
    attributes = {f"tripcoil.{key}": value for key, value in fields.items() if value is not None}
    get_current_span().add_event(name, attributes)
