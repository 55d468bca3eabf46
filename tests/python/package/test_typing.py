"""What a user's type checker sees. Under --strict, an ignore that is not needed is an error."""

import subprocess
import sys
import typing

from tripcoil import Breaker, Stats

PROGRAM = """
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TypeVar, assert_type

from tripcoil import Breaker, Group, Permit, Pool, State, breaker

T = TypeVar("T")
github = Breaker(name="GitHub", errors=[OSError, lambda error: True], cooldown=timedelta(1))
Breaker("typo", cooldwn=5)  # type: ignore[call-arg]

@github
def plain(x: int, *, y: str = "") -> bytes: return b""

@github(fallback=lambda error, x: 0.0, timeout=1)
async def later(x: int) -> float: return 0.0

@breaker
def stream() -> Iterator[int]: yield 1

@breaker(failure_threshold=3, fallback=print)
def same(x: T) -> T: return x

class Client:
    @github
    def method(self, x: int) -> str: return ""

    @classmethod
    @github
    def build(cls, x: int) -> str: return ""

    @breaker
    def own(self, x: int) -> str: return ""

    @classmethod
    @breaker(cooldown=1)
    def own_build(cls, x: int) -> str: return ""

    @staticmethod
    @github
    def helper(x: int) -> str: return ""

async def main() -> None:
    assert_type(plain(1, y=""), bytes)
    plain("1")  # type: ignore[arg-type]
    assert_type(await later(1), float)
    assert_type(stream(), Iterator[int])
    assert_type(same(Client()), Client)
    assert_type(stream.breaker, Breaker)
    assert_type(Client().method(1), str)
    assert_type(Client.method(Client(), 1), str)
    Client().method("1")  # type: ignore[arg-type]
    assert_type(Client.build(1), str)
    assert_type(Client().build(1), str)
    assert_type(Client.helper(1), str)
    assert_type(Client().helper(1), str)
    assert_type(Client().own(1), str)
    Client().own("1")  # type: ignore[arg-type]
    assert_type(Client.own.breaker, Breaker)
    assert_type(Client.own_build(1), str)
    callback: Callable[[], Iterator[int]] = stream
    assert_type(github.call(plain, 1), bytes)
    github.call(plain, "1")  # type: ignore[arg-type]
    assert_type(breaker("payments", cooldown=5), Breaker)
    assert_type(Group("hosts", 10, window=5)["a"].stats().state, State)
    github.on("state", lambda event: event.new.upper())
    github.on("state", lambda event: event.error)  # type: ignore[call-overload]
    async with Pool("api", ["a"], outlier_stdev=1.9).acquire() as call:
        assert_type(call, Permit)
"""


def test_mypy_sees_through_the_decorator(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_annotations_agree_with_the_cores_tables():
    from tripcoil._types import Settings

    objects = {"errors", "ignore", "is_failure", "store", "clock"}
    assert Settings.__optional_keys__ == Breaker().settings.keys() | objects
    stats = Breaker(max_concurrent=1).stats()
    for name, kind in typing.get_type_hints(Stats).items():
        assert isinstance(getattr(stats, name), kind), name
