"""Retries go outside the breaker, so that it counts every attempt, and stop at a rejection."""

from collections.abc import Callable

import stamina
import tenacity

from tripcoil import Breaker, RejectedError

payments = Breaker("payments", failure_threshold=3, errors=OSError)


def worth_retrying(error: BaseException) -> bool:
    # The HTTP integrations raise rejections that are connection errors too.
    return isinstance(error, OSError) and not isinstance(error, RejectedError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(worth_retrying),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_random_exponential(0.1),
    reraise=True,
)
@payments
def with_tenacity(send: Callable[[], str]) -> str:
    return send()


@stamina.retry(on=worth_retrying, attempts=5)
@payments
def with_stamina(send: Callable[[], str]) -> str:
    return send()
