"""Stops a slow SQLite query, returns the rows found so far, and tells the breaker."""

import sqlite3
import time
from typing import Any

from tripcoil import Breaker

reports = Breaker("reports", errors=sqlite3.OperationalError)


def rows_within(database: sqlite3.Connection, query: str, seconds: float) -> list[Any]:
    rows = []
    deadline = time.monotonic() + seconds
    with reports as call:
        database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            for row in database.execute(query):
                rows.append(row)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            call.fail()  # the caller gets a partial result, and the breaker a failure
        finally:
            database.set_progress_handler(None, 0)
    return rows
