"""Ordinary situations that a breaker with no settings must get right. Seeded, in virtual time.

Each gives one figure, which must be within its bound on every seed. The package `simulation` scores
the trade between good calls and harm, and `make bench-decisions` runs both.
"""

from situations import harmless, pools, trouble
from situations.world import SITUATIONS

__all__ = ["SITUATIONS", "harmless", "pools", "trouble"]
