"""The terminal that `top` takes over, and hands back as it was however it is left."""

import os
import re
import select
import signal
import socket
import termios
import tty
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any, Self

from rich.console import Console, RenderableType, ScreenContext

_STDIN = 0
_KEY = re.compile(r"\x1b[\[O][\d;]*.|.", re.DOTALL)
_QUIT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def _wake(number: int, frame: FrameType | None) -> None:
    """Python writes the signal's number to the wake-up socket, if it has any handler."""


class Terminal:
    def __init__(self) -> None:
        self.console = Console()
        self._signals, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._has_keys = os.isatty(_STDIN)
        self._undo = ExitStack()
        self._screen: ScreenContext

    def __enter__(self) -> Self:
        undo = self._undo
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._waker.fileno()))
        for number in (*_QUIT, signal.SIGWINCH, signal.SIGTSTP):
            undo.callback(signal.signal, number, signal.signal(number, _wake))
        if self._has_keys:
            undo.callback(_restore_input, termios.tcgetattr(_STDIN))
            tty.setcbreak(_STDIN, termios.TCSANOW)
        self._screen = undo.enter_context(self.console.screen())
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def draw(self, renderable: RenderableType) -> None:
        self._screen.update(renderable)

    def keys(self, timeout: float) -> list[str]:
        """Wait for keys or a signal. A signal that ends the program reads as "q"."""
        sources = [self._signals.fileno(), *([_STDIN] if self._has_keys else [])]
        ready, _, _ = select.select(sources, [], [], max(timeout, 0))
        if self._signals.fileno() in ready:
            received = self._signals.recv(1024)
            if any(number in received for number in _QUIT):
                return ["q"]
            if signal.SIGTSTP in received:
                self._suspend()
        elif ready:
            typed = os.read(_STDIN, 1024).decode(errors="replace")
            return _KEY.findall(typed) if typed else ["q"]
        return []

    def _suspend(self) -> None:
        self.__exit__()
        signal.raise_signal(signal.SIGTSTP)
        self.__enter__()


def _restore_input(attributes: list[Any]) -> None:
    with suppress(termios.error):  # the terminal has hung up
        termios.tcsetattr(_STDIN, termios.TCSAFLUSH, attributes)
