"""Guarded functions as Celery tasks, and shipped by value with cloudpickle."""

import asyncio
import inspect
import pickle

import cloudpickle
import pytest
from celery import Celery
from celery.contrib.testing.worker import start_worker

from tripcoil import Breaker, CircuitOpenError


def test_a_celery_worker_runs_guarded_tasks(make):
    app = Celery(broker="memory://", backend="cache+memory://", set_as_current=False)
    app.conf.update(
        broker_transport_options={"polling_interval": 0.01}, worker_hijack_root_logger=False
    )
    breaker = make(failure_threshold=1)

    @app.task(shared=False)
    @breaker
    def divide(x, y):
        return x / y

    @app.task(bind=True, shared=False)
    @breaker
    def own_name(task):
        return task.name

    with start_worker(app, perform_ping_check=False, shutdown_timeout=60):
        assert divide.delay(6, 3).get(60, interval=0.01) == 2
        assert own_name.delay().get(60, interval=0.01).endswith(".own_name")
        with pytest.raises(ZeroDivisionError):
            divide.delay(1, 0).get(60, interval=0.01)
        with pytest.raises(CircuitOpenError) as raised:
            divide.delay(6, 3).get(60, interval=0.01)
    assert (raised.value.name, raised.value.retry_after) == ("test", 30)


def test_cloudpickle_keeps_the_breaker_of_every_kind_of_function():
    def function():
        raise OSError

    async def coroutine():
        raise OSError

    def generator():
        yield function()

    async def async_generator():
        yield function()

    def run(guarded):
        call = guarded()
        return next(call) if inspect.isgenerator(call) else asyncio.run(first(call))

    async def first(call):
        return await (anext(call) if inspect.isasyncgen(call) else call)

    for original in (function, coroutine, generator, async_generator):
        clone = pickle.loads(cloudpickle.dumps(Breaker("db", failure_threshold=1)(original)))
        for error in (OSError, CircuitOpenError):
            with pytest.raises(error):
                run(clone)
        assert clone.breaker.state == "open"


def test_a_shipped_function_shares_its_store_with_the_sender(tmp_path, run_python):
    breaker = Breaker("db", failure_threshold=1, store=tmp_path / "breakers")
    guarded = breaker(lambda: 1 / 0, fallback=lambda error: "spare", fallback_on_failure=True)
    (tmp_path / "function").write_bytes(cloudpickle.dumps(guarded))
    assert run_python("import pickle; print(pickle.load(open('function', 'rb'))())") == "spare"
    assert breaker.state == "open"
