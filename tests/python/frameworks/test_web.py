"""Guarded functions as views and dependencies of real web frameworks."""

import contextlib
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient


def test_fastapi_reads_the_signature_of_every_kind_of_function(make, counts):
    app, breaker = FastAPI(), make()

    @breaker
    def session():
        yield "session"

    @breaker
    async def async_session():
        yield "async session"

    @app.get("/sync/{number}")
    @breaker
    def sync_view(number: int, held: Annotated[str, Depends(session)]) -> list[int | str]:
        """Documented."""
        return [number, held]

    @app.get("/async/{number}")
    @breaker(timeout=60)
    async def async_view(number: int, held: Annotated[str, Depends(async_session)]):
        return [number, held]

    client = TestClient(app)
    assert client.get("/sync/1").json() == [1, "session"]
    assert client.get("/async/2").json() == [2, "async session"]
    assert counts(breaker) == (4, 0, 0)
    assert client.get("/sync/one").status_code == 422
    assert app.openapi()["paths"]["/sync/{number}"]["get"]["description"] == "Documented."


@pytest.mark.parametrize("through_stack", [False, True])
def test_a_block_in_a_fastapi_dependency_gets_the_views_outcome(make, counts, through_stack):
    app, breaker = FastAPI(), make()

    def with_statement():
        with breaker:
            yield

    def with_stack():
        with contextlib.ExitStack() as stack:
            yield stack.enter_context(breaker)

    @app.get("/{divisor}", dependencies=[Depends(with_stack if through_stack else with_statement)])
    def view(divisor: int):
        return 1 / divisor

    client = TestClient(app, raise_server_exceptions=False)
    assert [client.get(f"/{divisor}").status_code for divisor in (1, 0, 1)] == [200, 500, 200]
    assert counts(breaker) == (2, 1, 0)


def test_starlette_takes_a_guarded_function_for_an_endpoint(make, counts):
    breaker = make()

    @breaker
    def sync_view(request):
        return PlainTextResponse("sync")

    @breaker
    async def async_view(request):
        return PlainTextResponse("async")

    app = Starlette(routes=[Route("/sync", sync_view), Route("/async", async_view)])
    client = TestClient(app)
    assert [client.get(app.url_path_for(f"{kind}_view")).text for kind in ("sync", "async")] == [
        "sync",
        "async",
    ]
    assert counts(breaker) == (2, 0, 0)


def test_django_serves_guarded_views(run_python):
    program = """
        import django
        from django.conf import settings
        from django.http import HttpResponse
        from django.test import Client
        from django.urls import path
        from django.utils.decorators import method_decorator
        from django.views import View
        from django.views.decorators.csrf import csrf_exempt
        from tripcoil import Breaker

        settings.configure(
            ROOT_URLCONF=__name__,
            ALLOWED_HOSTS=["testserver"],
            MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"],
        )
        django.setup()
        breaker = Breaker("views")

        @breaker
        @csrf_exempt
        def sync_view(request, number):
            return HttpResponse(f"sync{number}")

        @csrf_exempt
        @breaker
        async def async_view(request):
            return HttpResponse("async")

        class Page(View):
            @breaker
            def get(self, request):
                return HttpResponse("method")

        @method_decorator(breaker, name="dispatch")
        class Dispatched(View):
            def get(self, request):
                return HttpResponse("dispatch")

        urlpatterns = [
            path("sync/<int:number>", sync_view),
            path("async", async_view),
            path("method", Page.as_view()),
            path("dispatch", Dispatched.as_view()),
        ]
        client = Client(enforce_csrf_checks=True)
        posts = client.post("/sync/1"), client.post("/async")
        for response in (*posts, client.get("/method"), client.get("/dispatch")):
            print(response.content.decode())
        print(breaker.stats().successes)
    """
    assert run_python(program).split() == ["sync1", "async", "method", "dispatch", "4"]
