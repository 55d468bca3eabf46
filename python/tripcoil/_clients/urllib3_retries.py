"""The error of urllib3's retries, which requests passes on."""

import re

_TOO_MANY = re.compile(r"too many (\d{3}) error responses")


def last_status(error: BaseException) -> int | None:
    """The status on which the retries ran out, which only the message has."""
    found = _TOO_MANY.search(str(error))
    return int(found[1]) if found else None
