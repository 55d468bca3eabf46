"""A shop with 32 worker threads. /checkout calls the payment service; /catalog does not."""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import ThreadingMixIn
from typing import Any

import circuitbreaker  # type: ignore[import-untyped]

import tripcoil

THREADS = 32
PAYMENT_TIMEOUT = 10
CATALOG_QUERY = 0.005

Charge = Callable[[], None]

GUARDS: dict[str, Callable[[Charge], Charge]] = {
    "no breaker": lambda charge: charge,
    # It learns of a call when the call ends, which takes PAYMENT_TIMEOUT.
    "circuitbreaker": circuitbreaker.circuit(failure_threshold=5, recovery_timeout=5),
    # These two also see the calls that are still running.
    "tripcoil": tripcoil.Breaker("payments"),
    "with slow_call": tripcoil.Breaker("payments", adaptive=True, slow_call=0.5),
}


class Shop(ThreadingMixIn, HTTPServer):
    """Requests queue for a fixed pool of threads, as in most application servers."""

    request_queue_size = 1024

    def __init__(self, guard: str, payments_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.threads = ThreadPoolExecutor(THREADS)
        self.payments_port = payments_port
        self.charge = GUARDS[guard](self._charge)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.threads.submit(self.process_request_thread, request, client_address)

    def _charge(self) -> None:
        payments = HTTPConnection("127.0.0.1", self.payments_port, timeout=PAYMENT_TIMEOUT)
        with closing(payments):
            payments.request("POST", "/charge")
            payments.getresponse().read()


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        self.send_response(self.checkout() if self.path == "/checkout" else self.catalog())
        self.end_headers()

    def catalog(self) -> HTTPStatus:
        time.sleep(CATALOG_QUERY)
        return HTTPStatus.OK

    def checkout(self) -> HTTPStatus:
        try:
            self.server.charge()
        except (tripcoil.RejectedError, circuitbreaker.CircuitBreakerError):
            return HTTPStatus.SERVICE_UNAVAILABLE
        except OSError:
            return HTTPStatus.GATEWAY_TIMEOUT
        return HTTPStatus.OK

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guard", choices=GUARDS)
    parser.add_argument("payments_port", type=int)
    args = parser.parse_args()
    with Shop(args.guard, args.payments_port) as shop:
        print(shop.server_port, flush=True)
        shop.serve_forever()
