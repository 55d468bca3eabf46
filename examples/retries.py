"""Retries go outside the breaker, so that it counts every attempt. They stop at a rejection, and
when the budget is spent."""

from collections.abc import Callable

import stamina
import tenacity

from tripcoil import Breaker, RejectedError

payments = Breaker("payments", retry_budget=0.2)


def worth_retrying(error: BaseException) -> bool:
    # The HTTP integrations raise rejections that are connection errors too.
    return isinstance(error, OSError) and not isinstance(error, RejectedError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(worth_retrying),
    # The budget comes last, since a yes is spent.
    stop=lambda state: state.attempt_number >= 5 or not payments.allow_retry(),
    wait=tenacity.wait_random_exponential(0.1),
    reraise=True,
)
@payments
def with_tenacity(send: Callable[[], str]) -> str:
    return send()


@stamina.retry(on=lambda error: worth_retrying(error) and payments.allow_retry(), attempts=5)
@payments
def with_stamina(send: Callable[[], str]) -> str:
    return send()
