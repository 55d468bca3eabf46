"""A service that has never heard of circuit breakers."""

import os
import signal

import flask
import psycopg
import redis
import requests

app = flask.Flask("shop")
cache = redis.Redis.from_url(os.environ["SHOP_REDIS"])


@app.get("/price")
def price():
    if "SHOP_DEAF" in os.environ:  # as a call is that hangs inside a C library
        signal.signal(signal.SIGABRT, signal.SIG_IGN)
    try:
        return requests.get(os.environ["SHOP_API"], timeout=int(os.environ["SHOP_TIMEOUT"])).text
    except requests.Timeout:
        return "prices take too long", 504
    except requests.ConnectionError:
        return "no prices just now", 502


@app.get("/orders")
def orders():
    with psycopg.connect(os.environ["SHOP_DATABASE"]) as connection:
        return connection.execute("SELECT 'none'").fetchone()[0]


@app.get("/visits")
def visits():
    return str(cache.incr("visits"))
