"""A Celery task behind a breaker. Set CELERY_BROKER_URL and run `celery -A celery_tasks worker`.

A rejected task goes back to the queue until the next probe. That adds one to its retries, so allow
for it in max_retries. With TRIPCOIL_STORE, a worker's processes share the breaker.
"""

import random
from typing import Any

import celery
import requests
from celery.exceptions import TaskPredicate

import tripcoil

app = celery.Celery("celery_tasks")


class GuardedTask(celery.Task):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except tripcoil.RejectedError as error:
            wait = (error.retry_after or 1) + random.random()  # so that not all come at once
            # One more than it has had: an outage never uses up the task's last try.
            raise self.retry(countdown=wait, max_retries=self.request.retries + 1) from error


# TaskPredicate is the base of what self.retry() raises, and of Ignore and Reject.
reports = tripcoil.Breaker("reports", ignore=TaskPredicate)


@app.task(base=GuardedTask, bind=True, max_retries=100)
@reports
def fetch_report(self: celery.Task, url: str) -> str:
    response = requests.get(url, timeout=10)
    if response.status_code == 202:  # not ready yet
        raise self.retry(countdown=1)
    response.raise_for_status()
    return response.text
