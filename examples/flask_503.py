"""A Flask service that answers 503 when a breaker rejects its call to UPSTREAM_URL."""

import math
import os

import requests
from flask import Flask, Response

import tripcoil.requests

app = Flask(__name__)
session = requests.Session()
breakers = tripcoil.requests.guard(session, failure_threshold=3)


@app.errorhandler(tripcoil.RejectedError)
def unavailable(error: tripcoil.RejectedError) -> Response:
    seconds = math.ceil(error.retry_after or 1)
    return Response("Try again later.", 503, {"Retry-After": str(seconds)})


@app.get("/")
def index() -> Response:
    answer = session.get(os.environ["UPSTREAM_URL"], timeout=5)
    return Response(answer.content, 200 if answer.ok else 502)
