"""The OpenAI and Anthropic SDKs, sync and async, against a local server."""

import asyncio
import base64
import contextlib
import gzip
import importlib
import inspect
import json
import pickle
import time
from types import SimpleNamespace

import anyio
import brotli
import httpx
import httpx2
import pytest

import tripcoil
import tripcoil.httpx2

from .clients import BARE_TLS, FAILURE, IGNORED, NOTHING_YET, SUCCESS, counts
from .scripted import AWS_EVENTS, CUT, DROP, HANG, PAUSE, Answer, aws_event

KEY = "sk-dummy-secret"
ASK = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "hi"}]}
EVENTS = {"Content-Type": "text/event-stream; charset=utf-8"}
OK = Answer(200, {"id": "1"})
SOON = {"retry-after-ms": "1"}
CLASSES = {"openai": "OpenAI", "anthropic": "Anthropic"}


def event(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


# Its text must not be taken for an error.
TEXT = event(
    {"type": "content_block_delta", "text": 'event: error\n\n{"error": 1}'}, "message_delta"
)


def total(group):
    return tuple(map(sum, zip(*(counts(group[key]) for key in group), strict=True)))


class Sdk:
    """A client of either SDK behind one blocking interface."""

    def __init__(self, name, mode, url, runner, max_retries=0, http=None):
        self.name, self.mode, self.runner = name, mode, runner
        self.sdk = importlib.import_module(name)
        self.module = importlib.import_module(f"tripcoil.{name}")
        self.client = getattr(self.sdk, mode + CLASSES[name])(
            api_key=KEY, base_url=url, max_retries=max_retries, http_client=http or self.http()
        )

    def key(self, url, model="m"):
        return f"{url} {'chat/completions' if self.name == 'openai' else 'messages'} {model}"

    @property
    def breaker(self):
        """The one that has been called, or else the one for `ask`."""
        called = [self.group[key] for key in self.group if " " in key]
        return called[-1] if called else self.group[self.key(str(self.client.base_url).rstrip("/"))]

    def http(self, library=httpx2):
        return getattr(library, f"{self.mode}Client")(verify=BARE_TLS, timeout=30)

    def wait(self, result):
        async def wait():
            return await result

        return self.runner.run(wait()) if inspect.isawaitable(result) else result

    def resource(self, client=None):
        client = client or self.client
        return client.chat.completions if self.name == "openai" else client.messages

    def ask(self, client=None, **arguments):
        return self.wait(self.resource(client).create(**ASK, **arguments))

    def read(self, stream):
        async def read():
            return [each async for each in stream]

        return self.wait(read()) if self.mode else list(stream)

    def error(self, kind):
        error = {"type": kind, "message": "no"}
        if self.name == "openai":
            return event({"error": error})
        return event({"type": "error", "error": error}, "error")


@pytest.fixture(params=CLASSES)
def name(request):
    return request.param


@pytest.fixture(params=["", "Async"], ids=["sync", "async"])
def make(request, name, scripted):
    made = []

    def make(url=scripted.url, **arguments):
        made.append(Sdk(name, request.param, url, runner, **arguments))
        return made[-1]

    with asyncio.Runner() as runner:
        yield make
        for api in made:
            api.wait(api.client.close())


@pytest.fixture
def guarded(make, scripted, forget_guards):
    def guarded(url=scripted.url, max_retries=0, **options):
        forget_guards()
        api = make(url, max_retries=max_retries)
        api.group = api.module.guard(api.client, **options)
        return api

    return guarded


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (400, SUCCESS),
        (401, SUCCESS),
        (404, SUCCESS),
        (408, FAILURE),
        (429, IGNORED),
        (500, FAILURE),
        (529, FAILURE),
    ],
)
def test_the_status_decides(guarded, scripted, status, outcome):
    api = guarded()
    scripted.gives(Answer(status, {"error": {"message": "no"}}))
    with pytest.raises(api.sdk.APIStatusError) as caught:
        api.ask()
    assert counts(api.breaker) == outcome
    assert api.module.is_outage(caught.value) == (outcome == FAILURE)


def test_a_good_call_is_unchanged(make, guarded, scripted, name):
    scripted.gives(OK)
    api = guarded()
    assert api.ask().id == make().ask().id == "1"
    assert scripted.headers[0].items() == scripted.headers[1].items()
    assert (api.breaker.name, counts(api.breaker)) == (f"{name}[{api.key(scripted.url)}]", SUCCESS)


@pytest.mark.parametrize("answer", [HANG, DROP, Answer(200, b"{", missing=9)])
def test_a_lost_answer_is_a_failure(guarded, scripted, answer):
    api, heard = guarded(), []
    api.group.on("failure", heard.append)
    scripted.gives(answer)
    with pytest.raises(api.sdk.APIConnectionError) as caught:
        api.ask(timeout=0.1 if answer is HANG else 30)
    assert counts(api.breaker) == FAILURE
    assert type(heard[0].error) is type(caught.value)
    assert api.module.is_outage(caught.value)


def test_a_refused_connection_fails_unless_it_is_excused(guarded, refused):
    api = guarded(refused)
    for each in api, (lenient := guarded(refused, ignore=api.sdk.APIConnectionError)):
        with pytest.raises(api.sdk.APIConnectionError):
            each.ask()
    assert (counts(api.breaker), counts(lenient.breaker)) == (FAILURE, IGNORED)


def test_an_illegal_header_is_the_callers_mistake(guarded):
    api = guarded()
    with pytest.raises((api.sdk.APIConnectionError, ValueError)) as caught:
        api.ask(extra_headers={"Bad\nName": "value"})
    assert counts(api.breaker)[:2] == (0, 0)
    assert not api.module.is_outage(caught.value)


@pytest.mark.parametrize("kind", ["CircuitOpenError", "BulkheadFullError"])
def test_a_rejection_is_both_errors_and_is_not_retried(guarded, scripted, kind):
    api = guarded(max_retries=2, max_concurrent=1)
    with api.breaker, pytest.raises(api.sdk.APIConnectionError) as caught:
        if kind == "CircuitOpenError":
            api.breaker.trip(12)
        api.ask()
    error = caught.value
    assert (api.breaker.stats().rejected, scripted.requests) == (1, [])
    assert KEY not in repr(dict(error.request.headers))
    assert not api.module.is_outage(error)
    for each in error, pickle.loads(pickle.dumps(error)):
        assert type(each) is getattr(api.module, kind)
        assert isinstance(each, getattr(tripcoil, kind))
        assert (each.name, each.message, each.body) == (api.breaker.name, str(error), None)


def test_each_try_is_a_call_even_while_a_rejection_is_being_handled(guarded, scripted):
    api, down = guarded(max_retries=2), guarded()
    scripted.gives(Answer(500, {}, SOON), OK)
    down.breaker.trip()
    try:
        down.ask()
    except tripcoil.RejectedError:
        api.ask()
    assert counts(api.breaker) == (1, 1, 0)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(500, {}, SOON), "InternalServerError"),
        (DROP, "APIConnectionError"),
        (HANG, "APITimeoutError"),
        (Answer(200, b"{", missing=9), "APIConnectionError"),
    ],
)
def test_the_call_that_trips_keeps_its_own_error(guarded, scripted, answer, expected):
    api = guarded(max_retries=2, failure_threshold=1)
    scripted.gives(answer)
    with pytest.raises(api.sdk.APIError) as caught:
        api.ask(timeout=0.1 if answer is HANG else 30)
    assert type(caught.value).__name__ == expected
    assert (api.breaker.stats().rejected, counts(api.breaker)) == (0, FAILURE)


@pytest.mark.parametrize("failure", [Answer(500, {}, SOON), DROP])
def test_a_requests_tries_are_one_failure(guarded, scripted, waits, failure):
    api = guarded(max_retries=3, failure_threshold=2)
    scripted.gives(failure)
    with pytest.raises(api.sdk.APIError):
        api.ask()
    assert (len(scripted.requests), counts(api.breaker)) == (4, (0, 1, 3))


@pytest.fixture
def waits(name, clock, monkeypatch):
    """The SDK's waits pass on the breaker's clock alone."""

    def sleep(seconds):
        clock.now += seconds

    async def sleep_async(seconds):
        sleep(seconds)

    module = importlib.import_module(f"{name}._base_client")
    monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"sleep": sleep}))
    monkeypatch.setattr(anyio, "sleep", sleep_async)


@pytest.mark.parametrize(
    ("answer", "cooldown", "is_retried"),
    [
        (Answer(503, {}, {"retry-after": "5"}), 4, True),
        (Answer(503, {}, {"retry-after": "5"}), 6, False),
        (Answer(503, {}), 0.25, True),
        (Answer(503, {}), 1, False),
        (DROP, 0.25, True),
        (DROP, 1, False),
    ],
)
def test_a_retry_is_cancelled_only_if_its_wait_cannot_help(
    guarded, scripted, clock, waits, answer, cooldown, is_retried
):
    api = guarded(max_retries=1, failure_threshold=1, cooldown=cooldown, clock=clock)
    scripted.gives(answer, OK)
    with contextlib.suppress(api.sdk.APIError):
        api.ask()
    assert (counts(api.breaker), clock.now > 0) == ((is_retried, 1, 0), is_retried)
    assert api.breaker.stats().rejected == 0


@pytest.mark.parametrize("retry_after", [False, True])
def test_a_short_throttle_is_ridden_out(guarded, scripted, retry_after):
    api = guarded(max_retries=1, failure_threshold=1, retry_after=retry_after)
    scripted.gives(Answer(429, {}, {"retry-after-ms": "20"}), OK)
    assert api.ask().id == "1"
    assert api.breaker.stats().opened == retry_after


def test_each_model_and_kind_of_call_has_a_breaker(guarded, scripted):
    api = guarded(failure_threshold=1)
    scripted.gives(Answer(503, {}), Answer(200, {"data": []}))
    for error in api.sdk.APIStatusError, tripcoil.CircuitOpenError:
        with pytest.raises(error):
            api.ask()
    api.ask(extra_body={"model": "other"})
    api.read(api.ask(stream=True))
    for number in range(3):
        api.wait(api.client.models.retrieve(f"model-{number}"))
    if api.name == "openai":
        api.wait(api.client.embeddings.create(model="m", input="hi", encoding_format="float"))
    else:
        api.wait(api.client.messages.count_tokens(model="m", messages=[]))
    url, last = scripted.url, "embeddings" if api.name == "openai" else "messages/count_tokens"
    asked = [api.key(url, model) for model in ("m", "other", "m stream")]
    assert set(api.group) == {url, *asked, f"{url} models", f"{url} {last} m"}


def test_the_breakers_of_models_are_bounded(guarded, scripted):
    api = guarded(max_size=4)
    scripted.gives(OK)
    for number in range(9):
        api.ask(extra_body={"model": f"{'long' * 99}{number}"})
    assert len(api.group) == 4


def test_the_origins_breaker_stops_every_call_until_it_closes(guarded, scripted, clock):
    api = guarded(clock=clock)
    scripted.gives(OK)
    api.ask()
    origin = api.group[f"{scripted.url}/v1/"]
    origin.trip(5)
    for call in api.ask, lambda: api.wait(api.client.models.retrieve("m")):
        with pytest.raises(tripcoil.CircuitOpenError):
            call()
    clock.now = 5
    api.ask()
    assert (origin.state, len(scripted.requests)) == ("closed", 2)


def test_sync_and_async_clients_learn_together(scripted, name):
    sdk, module = (importlib.import_module(each) for each in (name, f"tripcoil.{name}"))
    kinds = (getattr(sdk, mode + CLASSES[name]) for mode in ("", "Async"))
    first, second = (module.guard(kind(api_key=KEY, base_url=scripted.url)) for kind in kinds)
    assert first is second


def test_a_key_function_never_joins_two_providers(make, refused):
    first, second = (api.module.guard(api.client, key=repr) for api in (make(), make(refused)))
    assert first is not second


@pytest.mark.parametrize("name", ["anthropic"])
def test_a_middleware_that_falls_over_to_another_model_gets_that_ones_breaker(scripted, name):
    import anthropic

    import tripcoil.anthropic

    def fall_over(request, call_next):
        try:
            return call_next(request)
        except tripcoil.RejectedError:
            return call_next(request.copy(body=request.json | {"model": "other"}))

    scripted.gives(OK)
    with anthropic.Anthropic(api_key=KEY, base_url=scripted.url, middleware=[fall_over]) as client:
        tripcoil.anthropic.guard(client)[f"{scripted.url} messages m"].trip()
        assert client.messages.create(**ASK).id == "1"


def test_a_wrapper_that_the_client_already_has_keeps_working(make, scripted):
    api, seen = make(), []
    inner = api.client.request
    api.client.request = lambda *args, **kwargs: seen.append(1) or inner(*args, **kwargs)
    group = api.module.guard(api.client)
    scripted.gives(OK)
    api.ask()
    assert (seen, total(group)) == ([1], SUCCESS)


def test_an_agent_sessions_own_trouble_is_no_outage(guarded, scripted):
    api = guarded()
    error = {"type": "session.error", "error": {"type": "mcp_connection_failed_error"}}
    scripted.gives(Answer(200, [event(error, "session.error")], EVENTS))
    with contextlib.suppress(api.sdk.APIError):
        api.read(api.ask(stream=True))
    assert counts(api.breaker) == SUCCESS


def test_shadow_mode_leaves_the_retries_alone(guarded, scripted):
    api = guarded(max_retries=2, failure_threshold=1, shadow=True)
    scripted.gives(Answer(500, {}, SOON), OK)
    assert api.ask().id == "1"


def test_a_stream_holds_its_place_until_it_ends(guarded, scripted):
    api = guarded(max_concurrent=1)
    scripted.gives(Answer(200, [TEXT, PAUSE, TEXT], EVENTS))
    stream = api.ask(stream=True)
    with pytest.raises(tripcoil.BulkheadFullError):
        api.ask(stream=True)
    assert counts(api.breaker) == NOTHING_YET
    scripted.resume.set()
    assert len(api.read(stream)) == 2
    assert counts(api.breaker) == SUCCESS


def test_a_stream_that_is_closed_early_succeeds(guarded, scripted):
    api = guarded()
    scripted.gives(Answer(200, [TEXT, PAUSE], EVENTS))
    api.wait(api.ask(stream=True).close())
    assert counts(api.breaker) == SUCCESS


def test_a_stream_that_is_cut_fails(guarded, scripted):
    api = guarded()
    scripted.gives(Answer(200, [TEXT, CUT], EVENTS))
    with pytest.raises((api.sdk.APIConnectionError, httpx2.TransportError)) as caught:
        api.read(api.ask(stream=True))
    assert counts(api.breaker) == FAILURE
    assert api.module.is_outage(caught.value)


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        ("overloaded_error", FAILURE),
        ("api_error", FAILURE),
        ("server_error", FAILURE),
        (None, FAILURE),
        ("rate_limit_error", IGNORED),
        ("invalid_request_error", SUCCESS),
    ],
)
def test_an_error_event_counts_as_its_status(guarded, scripted, kind, outcome):
    api = guarded()
    scripted.gives(Answer(200, [TEXT, api.error(kind)], EVENTS))
    with pytest.raises(api.sdk.APIError) as caught:
        api.read(api.ask(stream=True))
    assert counts(api.breaker) == outcome
    assert api.module.is_outage(caught.value) == (outcome == FAILURE)


@pytest.mark.parametrize("form", ["bytes", "crlf", "gzip", "br", "whole", "mislabelled"])
def test_an_error_event_is_found_however_it_is_sent(guarded, scripted, form):
    api = guarded()
    body = TEXT + api.error("overloaded_error")
    if form == "crlf":
        body = body.replace(b"\n", b"\r\n")
    if compress := {"gzip": gzip.compress, "br": brotli.compress}.get(form):
        scripted.gives(Answer(200, [compress(body)], EVENTS | {"Content-Encoding": form}))
    elif form == "mislabelled":
        scripted.gives(Answer(200, [body], {"Content-Type": "text/plain"}))
    else:
        scripted.gives(Answer(200, body if form == "whole" else [bytes([b]) for b in body], EVENTS))
    with pytest.raises(api.sdk.APIError):
        api.read(api.ask(stream=True))
    assert counts(api.breaker) == FAILURE


CHUNK = {"object": "chat.completion.chunk", "choices": [{"finish_reason": None}]}
QUOTED = event(
    {"text": '"message_stop" "response.completed" "finish_reason":"stop"\ndata: [DONE]\n'}
)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (event(CHUNK), b"data: [DONE]\n\n"),
        (event(CHUNK), b"data: [DONE]"),
        (event(CHUNK), event(CHUNK | {"choices": [{"finish_reason": "length"}]})),
        (event({"type": "response.created"}), event({"type": "response.completed"})),
        (event({"type": "response.created"}), event({"type": "response.incomplete"})),
        (event({"type": "message_start"}), event({"type": "message_stop"})),
    ],
)
def test_an_answer_that_ends_before_its_last_event_fails(guarded, scripted, first, last):
    whole, short, lenient = guarded(), guarded(), guarded(ignore_statuses=[502])
    scripted.gives(Answer(200, [first[:30], first[30:], last[:9], last[9:]], EVENTS))
    whole.read(whole.ask(stream=True))
    scripted.gives(Answer(200, [first[:30], first[30:], QUOTED], EVENTS))
    for api in short, lenient:
        api.read(api.ask(stream=True))
    assert [counts(api.breaker) for api in (whole, short, lenient)] == [SUCCESS, FAILURE, IGNORED]
    assert short.breaker.stats().last_error == "502"


def test_an_answer_that_is_refused_or_left_needs_no_last_event(guarded, scripted):
    refused, left = guarded(), guarded()
    first = event(CHUNK, "message_delta")
    scripted.gives(Answer(200, [first, refused.error("invalid_request_error")], EVENTS))
    with pytest.raises(refused.sdk.APIError):
        refused.read(refused.ask(stream=True))
    scripted.gives(Answer(200, [first, PAUSE], EVENTS))
    stream = left.ask(stream=True)
    left.wait(anext(stream) if left.mode else next(stream))
    left.wait(stream.close())
    assert counts(refused.breaker) == counts(left.breaker) == SUCCESS


def test_an_error_event_from_a_mock_counts(make, scripted):
    def answer(request):
        return httpx2.Response(200, headers=EVENTS, content=api.error("overloaded_error"))

    kind = getattr(httpx2, f"{make().mode}Client")
    api = make(http=kind(transport=httpx2.MockTransport(answer)))
    group = api.module.guard(api.client)
    with pytest.raises(api.sdk.APIError):
        api.read(api.ask(stream=True))
    assert total(group) == FAILURE


@pytest.mark.parametrize("name", ["openai"])
@pytest.mark.parametrize(
    ("data", "outcome"),
    [
        ({"type": "error", "code": "server_error"}, FAILURE),
        ({"type": "error", "code": "image_generation_server_error"}, FAILURE),
        ({"type": "response.failed", "response": {"error": {"code": "server_error"}}}, FAILURE),
        ({"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}}, SUCCESS),
        ({"type": "response.completed", "response": {"error": None}}, SUCCESS),
        ({"type": "response.output_item.done", "item": {"error": "a tool's"}}, SUCCESS),
    ],
)
def test_an_event_that_the_sdk_does_not_raise_counts_too(guarded, scripted, data, outcome):
    api = guarded()
    scripted.gives(Answer(200, [event(data, data["type"])], EVENTS))
    api.read(api.wait(api.client.responses.create(model="m", input="hi", stream=True)))
    assert counts(api.breaker) == outcome


@pytest.mark.parametrize(
    ("error", "outcome"), [("modelStreamErrorException", FAILURE), ("validationException", SUCCESS)]
)
def test_anthropic_on_bedrock_counts_its_binary_events(scripted, error, outcome):
    import anthropic

    import tripcoil.anthropic

    chunk = {"bytes": base64.b64encode(b'{"type": "message_delta"}').decode()}
    events = [aws_event("event", "chunk", chunk), aws_event("exception", error, {"message": "no"})]
    scripted.gives(Answer(200, events, AWS_EVENTS))
    account = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    with anthropic.AnthropicBedrock(base_url=scripted.url, **account) as client:
        group = tripcoil.anthropic.guard(client)
        with pytest.raises((anthropic.APIError, ValueError)):
            list(client.messages.create(**ASK, stream=True))
    assert total(group) == outcome


def test_a_page_that_fails_counts(guarded, scripted):
    api = guarded()
    scripted.gives(Answer(200, {"data": [{"id": "a"}], "has_more": True, "last_id": "a"}), DROP)
    batches = api.client.batches if api.name == "openai" else api.client.messages.batches
    with pytest.raises(api.sdk.APIConnectionError):
        api.read(batches.list())
    assert counts(api.breaker) == (1, 1, 0)


def test_copies_are_guarded(guarded, scripted):
    api = guarded()
    api.breaker.trip()
    for options in {"max_retries": 2}, {"http_client": api.http()}:
        copy = api.client.with_options(**options)
        with pytest.raises(tripcoil.CircuitOpenError):
            api.ask(copy)
        with pytest.raises(ValueError, match="already guarded"):
            api.module.guard(copy)
    assert api.breaker.stats().rejected == 2


@pytest.mark.parametrize("name", ["anthropic"])
def test_a_copy_keeps_a_provider_of_credentials(make, scripted):
    api = make()
    from anthropic.lib.credentials import StaticToken

    client = type(api.client)(
        credentials=StaticToken(KEY), base_url=scripted.url, http_client=api.http()
    )
    group = api.module.guard(client)
    scripted.gives(OK)
    api.ask(client.with_options(timeout=30))
    assert scripted.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert total(group) == SUCCESS
    api.wait(client.close())


CLOUDS = {
    "openai.AzureOpenAI": {"api_key": KEY, "api_version": "1"},
    "anthropic.AnthropicBedrock": {"api_key": KEY, "aws_region": "us-east-1"},
    "anthropic.AnthropicVertex": {"access_token": KEY, "region": "r", "project_id": "p"},
    "anthropic.AnthropicFoundry": {"api_key": KEY},
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_clouds_client_and_its_copies_are_guarded(scripted, cloud):
    name, kind = cloud.split(".")
    make = getattr(importlib.import_module(name), kind)
    http = httpx2.Client(verify=BARE_TLS)
    scripted.gives(Answer(503, {}, SOON))
    with make(base_url=scripted.url, http_client=http, **CLOUDS[cloud]) as client:
        group = importlib.import_module(f"tripcoil.{name}").guard(client, failure_threshold=1)
        copy = client.with_options(max_retries=5).copy(timeout=30)
        resource = copy.chat.completions if name == "openai" else copy.messages
        for expected in "503", "circuit open|is open":
            with pytest.raises(importlib.import_module(name).APIError, match=expected):
                resource.create(**ASK)
    assert (total(group), len(scripted.requests)) == (FAILURE, 1)


def test_no_secret_reaches_a_name_a_log_or_the_stats(guarded, scripted, caplog):
    caplog.set_level("DEBUG", "tripcoil")
    api = guarded(scripted.url.replace("//", f"//user:{KEY}@"), failure_threshold=1)
    scripted.gives(Answer(500, {"error": {"message": f"bad key {KEY}", "code": KEY}}))
    for _ in range(2):
        with pytest.raises(api.sdk.APIError) as caught:
            api.ask(extra_query={"key": KEY})
    assert isinstance(caught.value, tripcoil.CircuitOpenError)
    assert scripted.url in caplog.text
    assert KEY not in f"{caplog.text} {api.breaker.stats()} {caught.value!r} {caught.value}"


def test_clients_that_share_an_http_client_stay_apart(make, scripted):
    http = make().http()
    first, second, plain = (make(http=http) for _ in range(3))
    scripted.gives(OK)
    first.module.guard(first.client, name="first")[scripted.url].trip()
    group = second.module.guard(second.client)
    with pytest.raises(tripcoil.CircuitOpenError):
        first.ask()
    assert second.ask().id == plain.ask().id == "1"
    assert total(group) == SUCCESS


@pytest.mark.parametrize("name", ["openai"])
def test_a_client_of_the_first_httpx_works(make, scripted):
    api = make(http=make().http(httpx))
    group = api.module.guard(api.client)
    scripted.gives(OK, DROP)
    api.ask()
    with pytest.raises(api.sdk.APIConnectionError):
        api.ask()
    assert total(group) == (1, 1, 0)


def test_a_key_function_can_give_each_model_a_breaker(make, scripted):
    api = make()
    group = api.module.guard(api.client, key=lambda request: json.loads(request.content)["model"])
    scripted.gives(OK)
    api.ask()
    assert counts(group["m"]) == SUCCESS


def test_misuse_is_refused(make):
    api = make()
    for wrong in api.sdk, type(api.client), SimpleNamespace(api_key=KEY):
        with pytest.raises(TypeError, match=f"client must be an {api.name}") as caught:
            api.module.guard(wrong)
        assert KEY not in str(caught.value)
    with pytest.raises(TypeError, match="cooldwn"):
        api.module.guard(api.client, cooldwn=1)
    api.module.guard(api.client)
    with pytest.raises(ValueError, match="client is already guarded"):
        api.module.guard(api.client)
    tripcoil.httpx2.guard(http := api.http())
    with pytest.raises(ValueError, match="http_client is already guarded"):
        api.module.guard(make(http=http).client)


def test_a_new_client_of_a_guarded_ones_class_is_a_plain_one(guarded, scripted):
    scripted.gives(OK)
    api = guarded()
    api.group[scripted.url].trip()
    other = type(api.client)(api_key=KEY, base_url=scripted.url, http_client=api.http())
    assert api.ask(other).id == api.ask(other.with_options(max_retries=0)).id == "1"
    api.wait(other.close())


def test_a_request_that_is_dropped_can_be_closed_in_any_context(scripted):
    """OpenAI's SDK itself raises an error here."""

    class Stuck(httpx2.AsyncBaseTransport):
        async def handle_async_request(self, request):
            arrived.set()
            await asyncio.sleep(60)

    async def drop():
        http = httpx2.AsyncClient(transport=Stuck())
        api = Sdk("anthropic", "Async", scripted.url, None, http=http)
        api.module.guard(api.client)
        task = asyncio.create_task(api.resource().create(**ASK))
        await arrived.wait()
        task.get_coro().close()  # as the collector does
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    arrived = asyncio.Event()
    asyncio.run(drop())


def test_a_connection_that_died_while_idle_is_nothing(guarded, scripted, time_for_connections):
    scripted.gives(OK, DROP, OK)
    api = guarded(max_retries=1)
    api.ask()
    time_for_connections.now += 60
    api.ask()
    assert counts(api.breaker) == (2, 0, 1)
