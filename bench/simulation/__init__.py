"""How good are a breaker's decisions? A seeded simulation, in virtual time.

Clients with a bounded worker pool and a timeout call a dependency that serves a first-come queue
from a few slots, and still does the work of calls that have timed out.
docs/internals/benchmarks.md has the measures, and `make bench-decisions` runs it.
"""
