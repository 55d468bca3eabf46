"""A Django service that answers 503 when a breaker rejects its call to UPSTREAM_URL."""

import os

import requests
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.urls import path

import tripcoil.requests

session = requests.Session()
breakers = tripcoil.requests.guard(session)


def index(request: HttpRequest) -> HttpResponse:
    answer = session.get(os.environ["UPSTREAM_URL"], timeout=5)
    return HttpResponse(answer.content, status=200 if answer.ok else 502)


urlpatterns = [path("", index)]
settings.configure(ROOT_URLCONF=__name__, MIDDLEWARE=["tripcoil.django.Middleware"])
app = get_wsgi_application()
