"""`tripcoil remove`."""

from argparse import Namespace

from tripcoil import Store
from tripcoil._cli.errors import Exit
from tripcoil._cli.target import Host, suggesting
from tripcoil._cli.text import shown
from tripcoil._core import quote


def run(args: Namespace) -> int:
    store = Store._attach(args.file)
    with suggesting(Host(store), f"store {quote(args.file)}", args.name):
        store.remove(args.name)
    print(f"{shown(args.name)}: removed")
    return Exit.OK
