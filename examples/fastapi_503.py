"""A FastAPI service that answers 503 when a breaker rejects its call to UPSTREAM_URL."""

import math
import os

import httpx
from fastapi import FastAPI, Request, Response

import tripcoil.httpx

app = FastAPI()
client = httpx.AsyncClient(timeout=5)
breakers = tripcoil.httpx.guard(client, failure_threshold=3)


@app.exception_handler(tripcoil.RejectedError)
async def unavailable(request: Request, error: tripcoil.RejectedError) -> Response:
    seconds = math.ceil(error.retry_after or 1)
    return Response("Try again later.", 503, {"Retry-After": str(seconds)})


@app.get("/")
async def index() -> Response:
    answer = await client.get(os.environ["UPSTREAM_URL"])
    return Response(answer.content, 200 if answer.is_success else 502)
