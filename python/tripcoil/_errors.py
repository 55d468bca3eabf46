"""The exceptions that tripcoil raises."""

from collections.abc import Iterator
from typing import Any

from tripcoil._stats import State

_CAUSE = "caused by "  # as the extension words it


class RejectedError(Exception):
    """A breaker did not let the call run.

    `args` holds the constructor's arguments, so `Subclass(*error.args)` makes the same rejection
    as another class, which may also derive from a client library's own error.
    """

    # The extension makes instances without calling this, so nothing may depend on it but `args`.
    def __init__(self, name: str, retry_after: float | None = None, *_more: str) -> None:
        super().__init__()
        self.args = self.__dict__["_args"] = (name, retry_after, *_more)

    @property
    def _details(self) -> tuple[Any, ...]:
        """The name, the delay and, from a breaker, its state, the reason and any explanation."""
        # Another base class's __init__ may have replaced `args`.
        details: tuple[Any, ...] = self.__dict__.get("_args", self.args)
        return details

    @property
    def name(self) -> str:
        """The name of the breaker."""
        name: str = self._details[0]
        return name

    @property
    def retry_after(self) -> float | None:
        """Seconds until the next probe while open, or to wait while it ramps up; else None."""
        seconds: float | None = self._details[1]
        return seconds

    @property
    def cause(self) -> str | None:
        """The class or status of the failure that opened the breaker, if a failure did."""
        named = (text for text in self._details[4:] if text.startswith(_CAUSE))
        return next((text.removeprefix(_CAUSE) for text in named), None)

    def _why(self) -> str:
        return "rejected the call"

    def __str__(self) -> str:
        if len(self._details) < 2:  # somebody replaced `args`
            return super().__str__()
        wait = "" if self.retry_after is None else f"; retry in {round(self.retry_after, 3):g} s"
        known = "".join(f"; {text}" for text in self._details[4:])
        return f"breaker {self.name!r} {self._why()}{known}{wait}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._details, self.__dict__


class CircuitOpenError(RejectedError):
    """The circuit is open, forced open, half-open with every probe out, or still ramping up."""

    def _why(self) -> str:
        match self._details[2:4]:
            case (State.HALF_OPEN, _):
                return "is half-open and waiting for its probes"
            case (State.FORCED_OPEN, _):
                return "is forced open until it is reset"
            case (State.CLOSED, _):
                return "is ramping up after it closed, and admits only some calls"
            case (_, "no_hosts"):
                return "has no host to try"
            case (_, reason):
                return f"is open ({reason})"
            case _:
                return "is open"


class BulkheadFullError(RejectedError):
    """`max_concurrent` calls, or an adaptive breaker's limit, are already in flight."""

    def _why(self) -> str:
        limited = any(text.startswith("limit") for text in self._details[4:])
        return f"has too many calls in flight ({'adaptive' if limited else 'max_concurrent'})"


def rejection(error: BaseException | None, /) -> RejectedError | None:
    """Return the rejection that this error is, or that led to it, or else None.

    Libraries wrap a rejection in their own errors. This follows causes, contexts and groups.
    """
    return next(rejections_behind(error), None)


def rejections_behind(error: BaseException | None) -> Iterator[RejectedError]:
    """An error comes before its group's members, those before its cause, and its context last."""
    pending = [error]
    seen = set()
    while pending:
        link = pending.pop()
        if link is None or id(link) in seen:
            continue
        seen.add(id(link))
        if isinstance(link, RejectedError):
            yield link
        pending += link.__context__, link.__cause__
        if isinstance(link, BaseExceptionGroup):
            pending += reversed(link.exceptions)


class StoreError(OSError):
    """The file is not a store that this version can use, or it has no room."""
