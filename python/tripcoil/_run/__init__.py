"""Guarding a whole process: `guard_all`, and what `tripcoil run` starts it with."""
