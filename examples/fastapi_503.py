"""A FastAPI service that answers 503 when a breaker rejects its call to UPSTREAM_URL."""

import os

import httpx
from fastapi import FastAPI, Response

import tripcoil.asgi
import tripcoil.httpx

app = FastAPI()
app.add_middleware(tripcoil.asgi.Middleware)
client = httpx.AsyncClient(timeout=5)
breakers = tripcoil.httpx.guard(client)


@app.get("/")
async def index() -> Response:
    answer = await client.get(os.environ["UPSTREAM_URL"])
    return Response(answer.content, 200 if answer.is_success else 502)
