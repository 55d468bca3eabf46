"""A Flask service that answers 503 when a breaker rejects its call to UPSTREAM_URL."""

import os

import requests
from flask import Flask, Response

import tripcoil.requests
import tripcoil.wsgi

app = Flask(__name__)
app.wsgi_app = tripcoil.wsgi.Middleware(app.wsgi_app)  # type: ignore[method-assign]
session = requests.Session()
breakers = tripcoil.requests.guard(session)


@app.get("/")
def index() -> Response:
    answer = session.get(os.environ["UPSTREAM_URL"], timeout=5)
    return Response(answer.content, 200 if answer.ok else 502)
