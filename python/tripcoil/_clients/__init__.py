"""What the client integrations share, so that each is mostly its outcomes and its hooks.

An integration is one public module, which has:

- `is_outage(error)`, its table of outcomes. It is false for a rejection. With `_is_answer(error)`
  and a line in `tables`, it also judges for a breaker that has no filters.
- `CircuitOpenError` and `BulkheadFullError`, which derive from `rejection.ClientRejection`, from
  the library's error for an unreachable server, and from tripcoil's class of the same name.
- A subclass of `call.Call` that names those three. If answers can go on after the call returns, it
  derives from `stream.StreamedCall`, and for HTTP from `http.HttpCall`.
- An entry point that checks its argument with `checks`, makes a `policy.Policy` from the options,
  installs hooks that make one `Call` for each call, and returns `policy.group`.
- `_guard_all(**options)`, for `tripcoil.guard_all`, built on `patches` or on `everywhere`.

Only the modules that are named after a library import one.
"""
