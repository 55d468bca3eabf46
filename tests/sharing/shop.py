"""The WSGI application of the gunicorn tests.

A request first gets its worker's pid, and makes its guarded call only when the body arrives. So a
test can occupy every worker, and then choose which one calls and when.
"""

import json
import os
from contextlib import closing
from http.client import HTTPConnection

from tripcoil import Breaker, RejectedError

payments = Breaker("payments", **json.loads(os.environ["SETTINGS"]))


@payments
def charge():
    with closing(HTTPConnection("127.0.0.1", int(os.environ["DEPENDENCY_PORT"]))) as connection:
        connection.request("GET", "/")
        if connection.getresponse().status != 200:
            raise ConnectionError


def application(environ, start_response):
    start_response("200 OK", [])
    yield b"%d\n" % os.getpid()
    if environ["wsgi.input"].read(1):
        try:
            charge()
        except (RejectedError, ConnectionError) as error:
            yield type(error).__name__.encode()
        else:
            yield b"ok"
