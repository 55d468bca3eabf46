"""A breaker with no filters judges libraries' errors and responses by their tables."""

import contextlib
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import anthropic
import botocore.config
import botocore.session
import grpc
import httpx
import httpx2
import openai
import pytest
import redis
import requests
import sqlalchemy
from aiohttp import web

import tripcoil

from .clients import BARE_TLS, FAILURE, IGNORED, SUCCESS, counts
from .scripted import Answer
from .test_grpc import Service

statuses = pytest.mark.parametrize(
    ("status", "outcome"), [(200, SUCCESS), (404, SUCCESS), (429, IGNORED), (503, FAILURE)]
)


@pytest.fixture
def breaker():
    return tripcoil.Breaker("bare")


def outcome_of(call, **settings):
    breaker = tripcoil.Breaker("bare", **settings)
    with contextlib.suppress(Exception):
        breaker.call(call)
    return counts(breaker)


def raising(error):
    def call():
        raise error

    return call


@pytest.fixture(params=[requests, httpx, httpx2], ids=lambda library: library.__name__)
def get(request, server):
    options = {} if request.param is requests else {"verify": BARE_TLS}
    return lambda status: request.param.get(f"{server.url}/status/{status}", **options)


@statuses
def test_a_response_counts_by_its_status_whether_returned_or_raised(get, status, outcome):
    assert outcome_of(lambda: get(status)) == outcome
    assert outcome_of(lambda: get(status).raise_for_status()) == outcome


@pytest.mark.parametrize("follow", [None, False, "iterate"])
def test_the_caller_gets_the_response_and_its_status_is_the_cause(breaker, get, follow):
    assert breaker(get, follow=follow)(503).status_code == 503
    assert (counts(breaker), breaker.stats().last_error) == (FAILURE, "503")


@statuses
def test_a_futures_response_counts(breaker, get, status, outcome):
    with ThreadPoolExecutor() as threads:
        breaker.call(threads.submit, get, status)
    assert counts(breaker) == outcome


@statuses
def test_a_block_and_a_permit_judge_alike(breaker, get, status, outcome):
    permit = breaker.acquire()
    try:
        with breaker:
            get(status).raise_for_status()
    except Exception as error:
        permit.record(error)
    permit.succeed()
    assert counts(breaker) == tuple(2 * count for count in outcome)


@statuses
@pytest.mark.parametrize("how", ["returned", "raised", "awaited", "entered"])
def test_aiohttp(breaker, server, run, status, outcome, how):
    async def fetch():
        async with aiohttp.ClientSession(raise_for_status=how == "raised") as session:

            @breaker
            async def get():
                return await session.get(url)

            if how == "entered":
                async with breaker(session.get)(url):
                    return
            (await (breaker(session.get)(url) if how == "awaited" else get())).release()

    url = f"{server.url}/status/{status}"
    with contextlib.suppress(aiohttp.ClientResponseError):
        run(fetch())
    assert counts(breaker) == outcome


@pytest.mark.parametrize("filters", [{"errors": Exception}, {"is_failure": lambda result: False}])
def test_a_filter_replaces_the_tables(get, filters):
    assert outcome_of(lambda: get(503), **filters) == SUCCESS
    assert outcome_of(lambda: get(404).raise_for_status(), **filters) == FAILURE


def test_ignore_still_excuses(get):
    assert outcome_of(lambda: get(503).raise_for_status(), ignore=Exception) == IGNORED


def test_an_error_page_that_is_not_json_is_a_failure(get):
    assert outcome_of(lambda: get(503).json()) == FAILURE


def test_a_dead_server_fails_and_a_bad_url_is_nothing(refused):
    assert outcome_of(lambda: requests.get(refused)) == FAILURE
    assert outcome_of(lambda: requests.get("no scheme")) == IGNORED


class PartnerError(requests.exceptions.InvalidJSONError):
    pass


@pytest.mark.parametrize(
    "kind",
    [KeyError, PartnerError, requests.HTTPError, requests.RequestException, httpx.HTTPError],
)
def test_an_error_that_no_table_knows_is_a_failure(kind):
    assert outcome_of(raising(kind("by hand"))) == FAILURE


def test_an_aiohttp_servers_own_error_is_in_no_table():
    assert outcome_of(raising(web.HTTPServiceUnavailable())) == FAILURE


def test_a_group_counts_as_its_gravest_error(get):
    def errors(*statuses):
        for status in statuses:
            try:
                get(status).raise_for_status()
            except Exception as error:
                yield error

    assert outcome_of(raising(ExceptionGroup("", [*errors(404, 429)]))) == SUCCESS
    assert outcome_of(raising(ExceptionGroup("", [*errors(404, 503)]))) == FAILURE


def test_only_a_librarys_response_has_a_status():
    kind = type("Response", (), {"status_code": 503, "status": 503})
    assert outcome_of(kind) == outcome_of(requests.Response) == SUCCESS


@statuses
@pytest.mark.parametrize("kind", [openai.OpenAI, anthropic.Anthropic])
def test_the_model_sdks(scripted, kind, status, outcome):
    scripted.gives(Answer(status, {}))
    http = httpx2.Client(verify=BARE_TLS)
    with kind(api_key="dummy", base_url=scripted.url, max_retries=0, http_client=http) as client:
        assert outcome_of(lambda: client.models.retrieve("m")) == outcome


def test_botocore(scripted):
    config = botocore.config.Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = botocore.session.Session().create_client(
        "dynamodb", "us-east-1", endpoint_url=scripted.url, config=config, **keys
    )
    for code, outcome in [
        ("ResourceNotFoundException", SUCCESS),
        ("ThrottlingException", IGNORED),
        ("InternalServerError", FAILURE),
    ]:
        scripted.gives(Answer(400, {"__type": code}))
        assert outcome_of(client.list_tables) == outcome
    client.close()


def test_grpc(request):
    service = Service()
    request.addfinalizer(service.stop)
    with grpc.insecure_channel(service.address) as channel:
        call = channel.unary_unary("/shop.Prices/unary_unary")
        codes = (b"NOT_FOUND", b"RESOURCE_EXHAUSTED", b"UNAVAILABLE")
        outcomes = [outcome_of(lambda code=code: call(code)) for code in codes]
    assert outcomes == [SUCCESS, IGNORED, FAILURE]


def test_databases_and_redis(tmp_path):
    engine = sqlalchemy.create_engine("sqlite://")
    with contextlib.closing(sqlite3.connect(":memory:")) as plain, engine.connect() as connection:
        assert outcome_of(lambda: plain.execute("nonsense")) == SUCCESS
        assert outcome_of(lambda: connection.exec_driver_sql("nonsense")) == SUCCESS
    engine.dispose()
    assert outcome_of(lambda: sqlite3.connect(tmp_path / "absent" / "file")) == FAILURE
    assert outcome_of(raising(redis.ResponseError("WRONGTYPE not a list"))) == SUCCESS
    assert outcome_of(raising(redis.BusyLoadingError("loading"))) == FAILURE


def test_it_needs_no_import_and_makes_none_for_other_errors(server):
    program = f"""
import contextlib, json, sys, tripcoil
breaker = tripcoil.Breaker()
with contextlib.suppress(ValueError), breaker:
    json.loads("")
assert not {{"requests", "tripcoil.requests", "tripcoil._clients.http"}} & sys.modules.keys()
import requests
with contextlib.suppress(OSError), breaker:
    requests.get("{server.url}/status/404").raise_for_status()
assert (breaker.stats().successes, breaker.stats().failures) == (1, 1)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
