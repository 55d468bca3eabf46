"""A rejection that nothing handles becomes a 503."""

import contextlib

import fastapi
import flask
import pytest
import werkzeug.test
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.testclient import TestClient

import tripcoil
from tripcoil import asgi, wsgi


def rejected(retry_after=12.5):
    return tripcoil.CircuitOpenError("secret", retry_after)


def fail(how):
    if how == "wrapped":
        raise RuntimeError from rejected()
    if how == "grouped":
        raise ExceptionGroup("tasks", [KeyError(), rejected()])
    raise rejected() if how == "bare" else KeyError()


def stream(how):
    if how == "late":
        yield b"begun"
    raise rejected()


def assert_unavailable(response):
    assert (response.status_code, response.headers["Retry-After"]) == (503, "13")
    assert "secret" not in f"{response.text}{response.headers}"


def test_rejection_follows_causes_contexts_and_groups():
    found, inner, outer = rejected(), KeyError(), OSError()
    outer.__cause__, inner.__context__ = inner, outer
    assert tripcoil.rejection(outer) is tripcoil.rejection(None) is None
    outer.__context__ = ExceptionGroup("", [inner, ExceptionGroup("", [found, rejected()])])
    assert tripcoil.rejection(inner) is tripcoil.rejection(found) is found


@pytest.fixture(params=["added", "around"])
def api(request):
    app = fastapi.FastAPI()

    @app.get("/fail/{how}")
    def failing(how: str):
        fail(how)

    @app.get("/stream")
    def streaming():
        return StreamingResponse(stream("late"))

    if request.param == "added":
        app.add_middleware(asgi.Middleware)
    outer = app if request.param == "added" else asgi.Middleware(app)
    return app, lambda **options: TestClient(outer, **options)


@pytest.mark.parametrize("how", ["bare", "wrapped", "grouped"])
def test_fastapi_answers_503(api, how):
    with api[1]() as client:
        assert_unavailable(client.get(f"/fail/{how}"))


def test_fastapi_keeps_other_errors_and_begun_responses(api):
    client = api[1](raise_server_exceptions=False)
    assert [client.get(path).status_code for path in ("/fail/bug", "/stream")] == [500, 200]
    with pytest.raises(tripcoil.CircuitOpenError):
        api[1]().get("/stream")


def test_fastapi_keeps_the_programs_own_answer(api):
    api[0].add_exception_handler(tripcoil.RejectedError, lambda *_: PlainTextResponse("own", 500))
    assert api[1]().get("/fail/bare").text == "own"


@pytest.fixture(params=["inside", "around"])
def site(request):
    app = flask.Flask(__name__)
    app.get("/fail/<how>")(fail)
    app.get("/stream/<how>")(stream)
    app.get("/")(lambda: "fine")
    if request.param == "inside":
        app.wsgi_app = wsgi.Middleware(app.wsgi_app)
    return app, werkzeug.test.Client(app if request.param == "inside" else wsgi.Middleware(app))


@pytest.mark.parametrize("path", ["/fail/bare", "/fail/wrapped", "/fail/grouped", "/stream/early"])
def test_flask_answers_503_and_logs_no_traceback(site, path, caplog):
    assert_unavailable(site[1].get(path))
    assert caplog.records == []


def test_flask_keeps_other_errors_begun_responses_and_the_programs_own_answer(site):
    app, client = site
    app.register_error_handler(RuntimeError, lambda error: ("own", 500))
    assert [client.get(path).text for path in ("/", "/fail/wrapped")] == ["fine", "own"]
    assert client.get("/fail/bug").status_code == 500
    with pytest.raises(tripcoil.CircuitOpenError):
        client.get("/stream/late", buffered=True)


@pytest.mark.parametrize("how", ["early", "late"])
def test_wsgi_closes_the_body_and_asks_for_a_second_without_a_deadline(how):
    closed = []

    class Body:
        def __iter__(self):
            yield from [b"begun"] * (how == "late")
            raise rejected(None)

        def close(self):
            closed.append(True)

    def app(environ, start_response):
        start_response("200 OK", [])
        return Body()

    with contextlib.suppress(tripcoil.CircuitOpenError):
        response = werkzeug.test.Client(wsgi.Middleware(app)).get(buffered=True)
        assert (how, response.headers["Retry-After"]) == ("early", "1")
    assert closed == [True]


def test_django_answers_503_for_views_and_for_later_middleware(run_python):
    program = """
        import asyncio
        import django
        import tripcoil
        from django.conf import settings
        from django.core.exceptions import PermissionDenied
        from django.http import Http404
        from django.test import AsyncClient, Client
        from django.urls import path

        def view(request, how):
            cause = None if how == "bug" else tripcoil.CircuitOpenError("secret", 12.5)
            raise {"404": Http404, "403": PermissionDenied}.get(how, KeyError) from cause

        def later(get_response):
            return lambda r: view(r, "") if r.path == "/middleware" else get_response(r)

        urlpatterns = [path("<how>", view)]
        settings.configure(
            ROOT_URLCONF=__name__,
            ALLOWED_HOSTS=["testserver"],
            MIDDLEWARE=["tripcoil.django.Middleware", "__main__.later"],
        )
        django.setup()
        sync, other = (kind(raise_request_exception=False) for kind in (Client, AsyncClient))
        for url in "/view", "/middleware", "/bug", "/404", "/403":
            for answer in sync.get(url), asyncio.run(other.get(url)):
                assert b"secret" not in answer.serialize()
                print(answer.status_code, answer.get("Retry-After"))
    """
    answers = ["503 13", "503 13", "500 None", "404 None", "403 None"]
    assert run_python(program).splitlines() == [each for each in answers for _ in range(2)]
