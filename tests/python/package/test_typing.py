"""What a user's type checker sees. Under --strict, an ignore that is not needed is an error."""

import re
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

# The entry points, with @ where keywords go.
SETTINGS = [
    "tripcoil.Breaker(@)",
    "tripcoil.breaker('a', @)",
    "tripcoil.breaker(print, @)",
    "tripcoil.breaker(@)",
    "github.configure(@)",
    "tripcoil.Group('a', @)",
    "tripcoil.Pool('a', [], @)",
]
CLIENTS = [
    "tripcoil.aiohttp.BreakerMiddleware(@)",
    "tripcoil.grpc.BreakerInterceptor(@)",
    "tripcoil.grpc.aio_interceptors(@)",
    "tripcoil.requests.BreakerAdapter(@)",
    *(
        f"tripcoil.httpx{two}.{kind}BreakerTransport(@)"
        for two in ("", 2)
        for kind in ("", "Async")
    ),
    *(
        f"tripcoil.{module}.guard(anything, @)"
        for module in [
            "anthropic",
            "botocore",
            "httpx",
            "httpx2",
            "openai",
            "redis",
            "requests",
            "sqlalchemy",
        ]
    ),
]
KEYWORDS = [
    *((call, "cooldown=1") for call in SETTINGS + CLIENTS),
    *((call, "ignore_statuses=[]") for call in CLIENTS),
    ("github(@)", "follow='await'"),
    ("github(print, @)", "fallback=print"),
    ("tripcoil.breaker(@)", "timeout=1"),
    ("tripcoil.breaker('a', @)", "timeout=1"),
    ("tripcoil.breaker(print, @)", "timeout=1"),
    ("github.trip(@)", "seconds=1"),
    ("tripcoil.Group('a', @)", "max_size=1"),
    ("tripcoil.Pool('a', [], @)", "policy='least_busy'"),
    ("tripcoil.Pool('a', []).acquire(@)", "exclude=[]"),
    ("tripcoil.Host('a', @)", "weight=1"),
    ("tripcoil.Store('a', @)", "capacity=1"),
    ("tripcoil.fleet.Sync(anything, @)", "interval=1"),
    ("tripcoil.opentelemetry.instrument(@)", "meter_provider=None"),
]

# The keywords are tripcoil's own, and reading the largest libraries would take most of the time.
CONFIG = """
[mypy]
[mypy-aiohttp.*,anthropic.*,botocore.*,openai.*,redis.*,sqlalchemy.*]
follow_imports = skip
"""


def misspellings():
    """Each call as it should be, and then with a wrong name or word, which must be an error."""
    modules = {name for call, _ in KEYWORDS for name in re.findall(r"^(tripcoil\.\w+)\.", call)}
    yield from (f"import {module}" for module in sorted(modules))
    yield "from typing import Any"
    yield "anything: Any = None"
    for call, keyword in KEYWORDS:
        yield call.replace("@", keyword)
        yield call.replace("@", keyword.replace("=", "x=")) + "  # type: ignore"
        if keyword.endswith("'"):
            yield call.replace("@", keyword.replace("='", "='x")) + "  # type: ignore"
    for hearer in ("tripcoil", "github", "Group('a')", "Pool('a', [])"):
        yield f"{hearer}.on('failure', print)"
        yield f"{hearer}.on('failed', print)  # type: ignore"


def test_mypy_sees_through_the_decorator_and_catches_every_misspelling(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM + "\n".join(misspellings()))
    (tmp_path / "mypy.ini").write_text(CONFIG)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_annotations_agree_with_the_cores_tables():
    from tripcoil._types import Settings

    objects = {"errors", "ignore", "is_failure", "store", "clock"}
    assert Settings.__optional_keys__ == Breaker(adaptive=False).settings.keys() | objects
    stats = Breaker(max_concurrent=1).stats()
    for name, kind in typing.get_type_hints(Stats).items():
        assert isinstance(getattr(stats, name), kind), name
