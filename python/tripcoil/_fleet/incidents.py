"""One warning for each spell of trouble, however many exchanges it spoils."""

import math
import time

from tripcoil._core import quote
from tripcoil._events import logger

# Trouble that follows this closely on other trouble is part of it.
_CALM_SECONDS = 2.0


class Incidents:
    def __init__(self, namespace: str, interval: float) -> None:
        self._fleet = quote(namespace)
        self._calm = max(_CALM_SECONDS, 2 * interval)
        self._failing = False
        self._warned = False
        self._calm_at = -math.inf

    def failed(self, error: BaseException, *, expected: bool) -> None:
        if not self._warned and (self._failing or self._is_new()):
            self._warned = True
            logger().warning(
                "fleet %s is out of sync, so this host decides alone: %s",
                self._fleet,
                error,
                exc_info=None if expected else error,
            )
        self._failing = True

    def noticed(self, what: str) -> None:
        """Trouble that is over by the time it shows."""
        if not self._failing and self._is_new():
            logger().warning("fleet %s: %s", self._fleet, what)

    def synced(self) -> None:
        if self._warned:
            logger().info("fleet %s is in sync again", self._fleet)
        if self._failing:
            self._is_new()
        self._failing = self._warned = False

    def _is_new(self) -> bool:
        now = time.monotonic()
        new = now >= self._calm_at
        self._calm_at = now + self._calm
        return new
