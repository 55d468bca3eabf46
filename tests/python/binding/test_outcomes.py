"""What each way of ending counts as, through every front end."""

import abc
import asyncio

import pytest

from tripcoil import BulkheadFullError, CircuitOpenError, RejectedError

SUCCESS, FAILURE, NOTHING = (1, 0, 0), (0, 1, 0), (0, 0, 1)


def finish(coroutine):
    next(coroutine.__await__(), None)


def decorated(breaker, body):
    breaker(body)()


def called(breaker, body):
    breaker.call(body)


def block(breaker, body):
    with breaker:
        body()


def permit_block(breaker, body):
    with breaker.acquire():
        body()


def recorded(breaker, body):
    permit = breaker.acquire()
    try:
        body()
    except BaseException as error:
        permit.record(error)
        raise


def coroutine(breaker, body):
    @breaker
    async def run():
        body()

    finish(run())


def returned_coroutine(breaker, body):
    async def run():
        body()

    finish(breaker(lambda: run())())


def async_block(breaker, body):
    async def run():
        async with breaker:
            body()

    finish(run())


def async_permit_block(breaker, body):
    async def run():
        async with breaker.acquire():
            body()

    finish(run())


def generator(breaker, body):
    @breaker
    def run():
        yield body()

    list(run())


def async_generator(breaker, body):
    @breaker
    async def run():
        yield body()

    finish(anext(run()))


front_ends = pytest.mark.parametrize(
    "guard",
    [
        *(decorated, called, block, permit_block, recorded, generator),
        *(coroutine, returned_coroutine, async_block, async_permit_block, async_generator),
    ],
)


class AbstractError(Exception, metaclass=abc.ABCMeta):
    pass


class ConcreteError(AbstractError):
    pass


class ClientRejectionError(CircuitOpenError, ConnectionError):
    pass


def group(*errors):
    return BaseExceptionGroup("several", errors)


CASES = [
    ({}, OSError(), FAILURE),
    ({"errors": OSError}, TimeoutError(), FAILURE),
    ({"errors": OSError}, KeyError(), SUCCESS),
    ({"errors": []}, KeyError(), SUCCESS),
    ({"errors": (KeyError, (IndexError, [{OSError}]))}, OSError(), FAILURE),
    ({"errors": AbstractError}, ConcreteError(), FAILURE),
    ({"errors": AbstractError}, KeyError(), SUCCESS),
    ({"errors": lambda error: error.errno == 5}, OSError(5, ""), FAILURE),
    ({"errors": lambda error: error.errno == 5}, OSError(6, ""), SUCCESS),
    ({"errors": OSError, "ignore": TimeoutError}, TimeoutError(), NOTHING),
    ({"ignore": [lambda error: error.args]}, KeyError(1), NOTHING),
    ({}, KeyboardInterrupt(), NOTHING),
    ({}, asyncio.CancelledError(), NOTHING),
    ({"errors": lambda error: True}, SystemExit(), NOTHING),
    ({"errors": asyncio.CancelledError}, asyncio.CancelledError(), FAILURE),
    ({}, CircuitOpenError("other"), NOTHING),
    ({"errors": Exception}, BulkheadFullError("other"), NOTHING),
    ({"errors": OSError}, ClientRejectionError("other"), NOTHING),
    ({"errors": RejectedError}, CircuitOpenError("other"), FAILURE),
    ({"errors": RejectedError}, BulkheadFullError("test"), NOTHING),
    ({"errors": OSError}, group(KeyError(), group(OSError())), FAILURE),
    ({"errors": OSError}, group(KeyError(), IndexError()), SUCCESS),
    ({"errors": Exception, "ignore": KeyError}, group(KeyError()), NOTHING),
    ({"ignore": KeyError}, group(KeyError(), OSError()), FAILURE),
    ({"errors": ExceptionGroup}, group(KeyError()), FAILURE),
    ({"ignore": ExceptionGroup}, group(KeyError()), NOTHING),
    ({}, group(KeyboardInterrupt(), CircuitOpenError("other")), NOTHING),
]


@front_ends
@pytest.mark.parametrize(("settings", "error", "expected"), CASES)
def test_an_error_is_judged_and_passed_on(make, counts, guard, settings, error, expected):
    breaker = make(failure_threshold=1, **settings)

    def body():
        raise error

    with pytest.raises(type(error)) as raised:
        guard(breaker, body)
    assert raised.value is error
    assert (error.__context__, error.__cause__) == (None, None)
    assert raised.traceback[-1].name == "body"
    error.__traceback__ = None
    assert counts(breaker) == expected


@front_ends
def test_an_open_circuit_runs_nothing(make, guard):
    breaker = make()
    breaker.trip()
    with pytest.raises(CircuitOpenError):
        guard(breaker, pytest.fail)


@front_ends
def test_a_cancellation_past_slow_call_is_a_failure(make, clock, counts, guard):
    breaker = make(slow_call=1)

    def body():
        clock.advance(2)
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        guard(breaker, body)
    assert counts(breaker) == FAILURE


@front_ends
@pytest.mark.parametrize("setting", ["errors", "ignore"])
def test_a_filter_that_raises_is_reported_and_means_failure(
    make, counts, unraisable, guard, setting
):
    breaker = make(**{setting: lambda error: error.status})
    with pytest.raises(ZeroDivisionError):
        guard(breaker, lambda: 1 / 0)
    assert (counts(breaker), unraisable) == (FAILURE, [AttributeError])


def test_is_failure_judges_a_result_and_leaves_it_alone(make, counts, unraisable):
    breaker = make(is_failure=lambda status: status >= 500)
    echo = breaker(lambda status: status)
    assert [echo(200), echo(503), echo(None)] == [200, 503, None]
    assert asyncio.run(breaker.call(asyncio.sleep, 0, 500)) == 500
    assert (counts(breaker), unraisable) == ((1, 3, 0), [TypeError])


def test_a_filter_may_use_its_own_breaker(make, counts):
    breaker = make(errors=lambda error: breaker.call(breaker.stats) and not breaker.reset())
    with pytest.raises(ZeroDivisionError):
        breaker.call(divmod, 1, 0)
    assert counts(breaker) == (1, 1, 0)


def test_a_task_groups_error_is_judged_by_its_leaves(make, counts):
    breaker = make(errors=OSError)

    async def refuse():
        raise ConnectionRefusedError

    @breaker
    async def fan_out():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(refuse())
            tasks.create_task(asyncio.sleep(60))

    with pytest.raises(ExceptionGroup):
        asyncio.run(fan_out())
    assert counts(breaker) == FAILURE


def test_the_first_verdict_stands_and_waits_for_the_exit(make, counts):
    breaker = make()
    with pytest.raises(OSError), breaker as call:
        call.succeed()
        call.fail()
        assert counts(breaker) == (0, 0, 0)
        raise OSError
    call.fail()
    assert counts(breaker) == SUCCESS


def test_a_bare_permit_records_at_once_and_only_once(make, counts):
    breaker = make()
    permit = breaker.acquire()
    with pytest.raises(TypeError, match="an exception or None"):
        permit.record(OSError)
    permit.record(None)
    assert counts(breaker) == SUCCESS
    permit.record(OSError())
    del permit
    assert counts(breaker) == SUCCESS
