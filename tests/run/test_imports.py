"""guard_all in a new process: imports in any order, old libraries, and other instrumentation."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from tripcoil._run.libraries import OLDEST

from ..integrations.scripted import Answer

ROOT = Path(__file__).parents[2]


def test_the_oldest_versions_are_those_of_the_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    assert {name: extras[name][0].partition(">=")[2] for name in OLDEST} == OLDEST


def test_no_library_is_imported_for_it(python):
    program = f"import sys; print(sys.modules.keys() & {set(OLDEST)})"
    assert python(program).stdout == "set()\n"


@pytest.mark.parametrize("folder", [".", "lib"])
def test_a_program_imports_its_own_module_of_a_standard_name(python, folder):
    names = ["asyncio", "calendar", "email", "logging", "random", "signal", "token"]
    Path(folder).mkdir(exist_ok=True)
    for name in names:
        Path(folder, f"{name}.py").write_text("print(__name__)")
    Path(folder, "main.py").write_text(f"import {', '.join(names)}")
    done = python("", before=[sys.executable, f"{folder}/main.py"])
    assert (done.stdout.split(), done.stderr) == (names, "")


def test_it_is_guarded_beside_such_a_module(python, server, counted):
    Path("signal.py").write_text("import urllib3\nget = urllib3.request")
    python("import sys, urllib3, signal; signal.get('GET', sys.argv[1])", server.url)
    assert counted() == {f"http[{server.url}]": (1, 0)}


@pytest.mark.parametrize(
    "first",
    [
        "importlib.util.find_spec('httpx')",
        "import tripcoil.requests",
        "import psycopg_pool",
        "import boto3",
        "import tripcoil; tripcoil.guard_all()()",
        "list(ThreadPoolExecutor().map(__import__, ['redis', 'requests', 'asyncio', 'httpx']))",
    ],
)
def test_the_first_client_is_noticed_however_it_comes(python, server, counted, first):
    program = f"""
        import importlib.util, sys
        from concurrent.futures import ThreadPoolExecutor
        {first}
        import requests
        requests.get(sys.argv[1])
        print(type(requests.__loader__).__name__, type(requests.__spec__.loader).__name__)
    """
    done = python(program, server.url)
    assert (done.stdout.split(), done.stderr) == (["SourceFileLoader"] * 2, "")
    assert counted() == {f"http[{server.url}]": (1, 0)}


def test_a_client_is_guarded_while_another_thread_imports_one(python, server, counted):
    Path("redis.py").write_text("import __main__\n__main__.meanwhile()\n__version__ = '1'")
    program = """
        import sys, threading

        def call():
            import urllib3
            urllib3.request("GET", sys.argv[1])

        def meanwhile():
            thread = threading.Thread(target=call)
            thread.start()
            thread.join()

        import redis
    """
    python(program, server.url)
    assert counted() == {f"http[{server.url}]": (1, 0)}


@pytest.mark.parametrize(
    ("lower", "upper", "guarded"),
    [("urllib3", "requests", "requests urllib3"), ("psycopg", "psycopg_pool", "psycopg")],
)
def test_a_thread_can_import_a_library_that_waits_for_anothers(python, lower, upper, guarded):
    program = """
        import sys, threading, time
        from tripcoil._run import guard_all
        lower, upper = sys.argv[1:]
        thread = threading.Thread(target=__import__, args=[upper])

        def start(event, args):
            if event == "import" and args[0].startswith(lower + ".") and not thread.ident:
                thread.start()
                while upper not in sys.modules:
                    time.sleep(0.001)

        sys.addaudithook(start)
        __import__(lower)
        thread.join()
        print(*sorted(guard_all._undoing))
    """
    done = python(program, lower, upper)
    assert (done.stdout.strip(), done.stderr) == (guarded, "")


def test_a_client_is_guarded_after_an_import_that_failed(python, server, counted):
    Path("requests.py").write_text("raise ImportError")
    program = """
        import os, sys
        try:
            import requests
        except ImportError:
            os.remove("requests.py")
        sys.path_importer_cache.clear()
        import requests
        requests.get(sys.argv[1])
    """
    assert python(program, server.url).stderr == ""
    assert counted() == {f"http[{server.url}]": (1, 0)}


def test_a_programs_own_settings_are_newer_than_the_commands(python, server):
    program = """
        import sys, tripcoil
        tripcoil.guard_all(failure_threshold=1)
        import requests
        requests.get(sys.argv[1] + "/status/503")
        print(*(each.state for each in tripcoil.breakers()))
    """
    assert python(program, server.url).stdout == "open\n"


@pytest.mark.parametrize("prefix", ["", "tripcoil."])
def test_each_library_is_guarded_whether_it_or_our_module_comes_first(python, prefix):
    program = f"""
        from tripcoil._run import guard_all
        for name in {list(OLDEST)}:
            __import__({prefix!r} + name)
        import boto3, django.db.backends.sqlite3.base
        print(*sorted(guard_all._undoing))
    """
    done = python(program)
    assert (done.stdout.split(), done.stderr) == (sorted(OLDEST), "")


@pytest.mark.parametrize("modules", ["psycopg, psycopg_pool", "psycopg_pool"])
def test_a_pool_is_guarded_whichever_is_imported_first(python, modules):
    program = f"""
        import tripcoil
        tripcoil.guard_all()
        import {modules}
        pool = psycopg_pool.ConnectionPool("host=127.0.0.1 port=1 dbname=shop", open=False)
        try:
            pool.getconn()
        except psycopg_pool.PoolClosed:
            print(*(each.name for each in tripcoil.breakers()))
    """
    assert python(program).stdout == "sql[127.0.0.1:1/shop]\n"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("__version__ = '4.6.0'", "it needs redis 8.2 or later, not 4.6.0"),
        ("__version__ = '99'", "redis"),
        ("", "__version__"),
    ],
)
def test_a_library_that_cannot_be_guarded_is_skipped_with_one_warning(
    python, server, counted, source, cause
):
    Path("redis.py").write_text(source)
    program = """
        import sys, redis, tripcoil, urllib3
        tripcoil.guard_all()()
        urllib3.request("GET", sys.argv[1])
    """
    warning = python(program, server.url).stderr
    assert re.fullmatch(f"tripcoil leaves redis unguarded: .*{cause}.*\n", warning)
    assert counted() == {f"http[{server.url}]": (1, 0)}


def test_a_guard_that_cannot_begin_gives_one_warning(python):
    warning = python("import sys; sys.modules['wrapt'] = None; import urllib3").stderr
    assert re.fullmatch("tripcoil leaves urllib3 unguarded: .*wrapt.*\n", warning)


def test_without_the_extra_the_error_names_it(python):
    program = """
        import sys, tripcoil
        sys.modules["wrapt"] = None
        try:
            tripcoil.guard_all()
        except ImportError as error:
            print(*error.__notes__)
    """
    assert "[run]" in python(program, alone=True).stdout


def test_a_program_can_apply_gevents_patches_afterwards(python, server, counted):
    program = """
        from gevent import monkey
        monkey.patch_all()
        import gevent, requests, ssl, sys
        ssl.create_default_context().minimum_version = ssl.TLSVersion.TLSv1_2
        hung = gevent.spawn(requests.get, sys.argv[1] + "/hang")
        others = [gevent.spawn(requests.get, sys.argv[1]) for _ in range(5)]
        gevent.joinall(others, raise_error=True)
        hung.kill()
    """
    assert python(program, server.url).stderr == ""
    assert counted()[f"http[{server.url}]"][0] == 5


INSTRUMENTED = """
import asyncio, importlib, json, sys
import tripcoil
sys.path.append(sys.argv[1])
from tests.integrations.any_client import CLIENTS, counted
url, spans = sys.argv[2], []

def opentelemetry():
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Noting(SpanProcessor):
        def on_end(self, span):
            spans.append(span)

    trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(Noting())
    names = dict(requests="Requests", urllib3="URLLib3", httpx="HTTPXClient", botocore="Botocore")
    for module, name in (names | dict(aiohttp_client="AioHttpClient")).items():
        module = importlib.import_module(f"opentelemetry.instrumentation.{module}")
        getattr(module, f"{name}Instrumentor")().instrument()

def sentry():
    import sentry_sdk

    class Nowhere(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            pass

    def note(crumb, hint):
        spans.append(crumb)

    sentry_sdk.init("http://dummy@127.0.0.2:1/1", transport=Nowhere, before_breadcrumb=note)

async def main():
    seen = {}
    for name, make in CLIENTS.items():
        made = make(url)
        client, call = await made if asyncio.iscoroutine(made) else made
        spans.clear()
        status = call()
        seen[name] = await status if asyncio.iscoroutine(status) else status, len(spans)
        if name == "aiohttp":
            await client.close()
    print(json.dumps([seen, counted(url)]))

guard_all = tripcoil.guard_all
for step in sys.argv[3:]:
    globals()[step]()
asyncio.run(main())
"""


@pytest.mark.parametrize("tool", ["opentelemetry", "sentry"])
def test_instrumentation_sees_the_same_in_either_order(python, scripted, tool):
    scripted.gives(Answer(200, {"id": "1"}))

    def outcome(*steps):
        return json.loads(python(INSTRUMENTED, ROOT, scripted.url, *steps, alone=True).stdout)

    seen, _ = outcome(tool)
    assert all(seen[name][1] for name in ("requests", "urllib3", "botocore")), seen
    counts = {"http": [7, 0], "openai": [2, 0], "anthropic": [2, 0], "dynamodb": [1, 0]}
    assert outcome(tool, "guard_all") == outcome("guard_all", tool) == [seen, counts]


@pytest.mark.parametrize("is_outside", [True, False])
def test_opentelemetrys_launcher_works_outside_or_inside(
    python, launcher, server, counted, monkeypatch, is_outside
):
    monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "botocore,grpc_client,grpc_server")
    for signal in ("TRACES", "METRICS", "LOGS"):
        monkeypatch.setenv(f"OTEL_{signal}_EXPORTER", "none")
    program = """
        import requests, subprocess, sys
        requests.get(sys.argv[1])
        print(hasattr(requests.Session.send, "__wrapped__"), flush=True)
        if len(sys.argv) == 2:
            subprocess.run([sys.executable, *sys.argv, "child"])
    """
    theirs = [Path(sys.executable).with_name("opentelemetry-instrument")]
    ours = [*launcher, "--store", "store"]
    before = [*theirs, *ours] if is_outside else [*ours, *theirs]
    done = python(program, server.url, before=[*before, sys.executable], alone=True)
    assert done.stdout.split() == ["True", "True"]
    assert counted() == {f"http[{server.url}]": (2, 0)}
