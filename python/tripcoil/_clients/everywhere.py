"""Guards for all of a library's clients, which give way to a program's own and can be undone."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

from tripcoil._clients import layers
from tripcoil._clients.checks import refuse_if_guarded, warn_unguarded
from tripcoil._clients.policy import Policy
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, Hooks
from tripcoil._forks import register_at_fork

# Several threads may come to a new client at once, while another undoes the guards.
_attaching = threading.RLock()


def _renew_lock() -> None:
    global _attaching
    _attaching = threading.RLock()


register_at_fork(after_in_child=_renew_lock)


class Automatic(dict[str, Any]):
    """Options that are for every client, and were not chosen for the one at hand."""


class Everywhere:
    """`attach(client, options)` guards a client, and `policy_of(client)` finds any guard of it."""

    def __init__(
        self,
        attach: Callable[[Any, Any], Policy[Any]],
        policy_of: Callable[[Any], Policy[Any] | None],
    ) -> None:
        self._attach, self._policy_of = attach, policy_of
        self._options: dict[str, Any] | None = None
        self._made: weakref.WeakSet[Policy[Any]] = weakref.WeakSet()
        self._has_warned = False

    def begin(self, options: dict[str, Any]) -> Callable[[], None]:
        """Have `reach` guard with these options, until the function that this returns is called."""
        self._options = Automatic(options)
        return self._undo

    def _undo(self) -> None:
        with _attaching:
            self._options = None
            for policy in self._made:
                policy.is_undone = True

    def refuse_if_guarded(self, noun: str, client: Any) -> None:
        """Raise ValueError if the program has guarded the client itself."""
        policy = self._policy_of(client)
        refuse_if_guarded(noun, policy is not None and not policy.is_automatic)

    def reach(self, client: Any) -> bool:
        """Guard a client that is about to be used, if that is wanted, and say whether it was."""
        if self._options is None or self._has_guard(client):
            return False
        # A fleet's agent must reach Redis whatever a breaker says.
        if layers.is_called_from("tripcoil._fleet", *layers.skipped):
            return False
        try:
            with _attaching:
                if self._options is None:  # undone by another thread, meanwhile
                    return False
                if not self._has_guard(client):
                    policy = self._attach(client, self._options)
                    policy.is_automatic = True
                    self._made.add(policy)
        except Exception as error:  # the program did not ask for this, and must go on
            if not self._has_warned:
                self._has_warned = True
                warn_unguarded(f"a {type(client).__name__}", error)
            return False
        return True

    def _has_guard(self, client: Any) -> bool:
        policy = self._policy_of(client)
        return policy is not None and not policy.is_undone

    def at_first_use(self, **hooks: Hook) -> Hooks:
        """Hooks for a library's class. Each guards its client, and stands in for that one call."""

        def first(hook: Hook) -> Hook:
            def reaching(client: Any, /, *args: Any, **options: Any) -> Context:
                return hook(client, *args, **options) if self.reach(client) else UNCHANGED

            return reaching

        return Hooks(**{name: first(hook) for name, hook in hooks.items()})
