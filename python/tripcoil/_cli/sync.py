"""`tripcoil sync`: the agent for every process that uses a store."""

import logging
import os
from argparse import ArgumentParser, Namespace

from tripcoil import Store, StoreError
from tripcoil._cli.signals import Signals, caught
from tripcoil._cli.text import FILE_HELP
from tripcoil._core import quote
from tripcoil._events import logger
from tripcoil._fleet import DEFAULT_INTERVAL, DEFAULT_NAMESPACE, URL_VARIABLE

_RETRY_SECONDS = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    parser.add_argument(
        "--redis", metavar="URL", help=f"the fleet's Redis or Valkey (${URL_VARIABLE})"
    )
    parser.add_argument(
        "--namespace",
        metavar="NS",
        default=DEFAULT_NAMESPACE,
        help="the fleet's namespace (%(default)s)",
    )
    parser.add_argument(
        "--interval",
        metavar="S",
        type=float,
        default=DEFAULT_INTERVAL,
        help="seconds between exchanges (%(default)s)",
    )


def run(args: Namespace) -> int:
    url = os.environ.get(URL_VARIABLE) if args.redis is None else args.redis
    if not url:
        raise ValueError(f"sync needs a Redis URL: give --redis URL, or set {URL_VARIABLE}")

    from tripcoil._fleet.clients import Address
    from tripcoil.fleet import Sync

    address = Address(url)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with caught("SIGINT", "SIGTERM", "SIGBREAK") as signals:
        store = _attach(args.file, signals)
        if store is None:
            return 0
        with Sync(address, store=store, namespace=args.namespace, interval=args.interval):
            logger().info("serving store %s in fleet %s", quote(args.file), quote(args.namespace))
            while not signals.wait():
                pass
    return 0


def _attach(path: str, signals: Signals) -> Store | None:
    """Waits, until a signal, while workers of an earlier release keep the file in its format."""
    warned = False
    while True:
        try:
            return Store._attach(path)
        except StoreError as refusal:
            Store._view(path)  # raises for a file that will never do
            if not warned:
                logger().warning("waiting to serve: %s", refusal)
        warned = True
        if signals.wait(_RETRY_SECONDS):
            return None
