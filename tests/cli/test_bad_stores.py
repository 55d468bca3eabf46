"""Each kind of unfit file gets a message with its path and the cause, and is left as it was."""

import json
import os
import struct
from pathlib import Path

import pytest

from tripcoil import Breaker

COMMANDS = [["status"], ["metrics"], ["top"], ["trip", "payments"], ["reset", "payments"]]


def patched(image, offset, data):
    return image[:offset] + data + image[offset + len(data) :]


def unreadable(path, image):
    path.write_bytes(image)
    path.chmod(0)


KINDS = {
    "No such file": lambda path, image: None,
    "empty": lambda path, image: path.touch(),
    "is truncated: it has": lambda path, image: path.write_bytes(image[:-1]),
    "is truncated": lambda path, image: path.write_bytes(image[:12]),
    "too long": lambda path, image: path.write_bytes(image + b"\0"),
    "not a tripcoil store": lambda path, image: path.write_text("SQLite format 3\0" * 100),
    "newer": lambda path, image: path.write_bytes(patched(image, 8, struct.pack("I", 99))),
    "layout": lambda path, image: path.write_bytes(patched(image, 12, bytes(4))),
    "damaged header": lambda path, image: path.write_bytes(patched(image, 24, bytes(8))),
    "Is a directory": lambda path, image: path.mkdir(),
    "not a regular file": lambda path, image: os.mkfifo(path),
    "symbolic link": lambda path, image: path.symlink_to("store"),
    "symbolic link, which": lambda path, image: path.symlink_to("nowhere"),
    "Permission denied": unreadable,
}


def snapshot():
    return {
        path: (
            path.lstat().st_mode,
            path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else None,
        )
        for path in Path().iterdir()
    }


@pytest.mark.parametrize("cause", KINDS)
def test_an_unfit_file_is_refused_and_untouched(cli, make, cause):
    make("payments")
    KINDS[cause](Path("unfit"), Path("store").read_bytes())
    before = snapshot()
    for command, *rest in COMMANDS:
        done = cli(command, "unfit", *rest, status=1, unprivileged=True)
        assert done.stderr.startswith('tripcoil: store "unfit" ')
        assert cause in done.stderr
        assert done.stdout == ""
    assert snapshot() == before


def test_changing_a_breaker_needs_write_access(cli, make):
    payments = make("payments")
    Path("store").chmod(0o400)
    done = cli("trip", "store", "payments", status=1, unprivileged=True)
    assert "Permission denied" in done.stderr
    assert payments.state == "closed"


def test_one_damaged_breaker_does_not_hide_the_others(cli, make):
    make("search")
    Breaker("payments", store="store", cooldown=12.25)
    image = Path("store").read_bytes()
    Path("damaged").write_bytes(image.replace(struct.pack("d", 12.25), struct.pack("d", 12.5)))

    done = cli("status", "damaged", "--json", status=1)
    assert [status["name"] for status in json.loads(done.stdout)] == ["search"]
    assert 'damaged settings for "payments"' in done.stderr
    assert 'breaker="search"' in cli("metrics", "damaged", status=1).stdout
