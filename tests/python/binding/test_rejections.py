import copy
import gc
import pickle
import weakref

import pytest

from tripcoil import Breaker, BulkheadFullError, CircuitOpenError, RejectedError


class ClientRejectionError(CircuitOpenError, ConnectionError):
    pass


def rejection(breaker):
    with pytest.raises(RejectedError) as raised:
        breaker.acquire()
    return raised.value


def test_a_rejection_says_which_breaker_why_and_for_how_long(make, clock):
    breaker = make("pay\nments", failure_threshold=1)
    breaker.acquire().fail()
    clock.advance(2.5)
    error = rejection(breaker)
    assert (type(error), error.name, error.retry_after) == (CircuitOpenError, "pay\nments", 27.5)
    assert str(error) == r"breaker 'pay\nments' is open (failure_threshold); retry in 27.5 s"


def test_only_an_open_circuit_names_a_delay(make, half_open):
    probing, full, forced = half_open(), make(max_concurrent=1), make()
    _held = probing.acquire(), full.acquire()
    forced.force_open()
    for breaker, kind, why in [
        (probing, CircuitOpenError, "half-open"),
        (full, BulkheadFullError, "too many calls"),
        (forced, CircuitOpenError, "forced open"),
    ]:
        error = rejection(breaker)
        assert (type(error), error.retry_after) == (kind, None)
        assert why in str(error)


def test_each_rejection_is_fresh_and_keeps_no_caller_alive(make):
    class Local:
        pass

    def caller():
        local = Local()
        assert rejection(breaker) is not rejection(breaker)
        return weakref.ref(local)

    breaker = make()
    breaker.trip()
    reference = caller()
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("kind", [CircuitOpenError, ClientRejectionError])
@pytest.mark.parametrize("clone", [copy.copy, lambda error: pickle.loads(pickle.dumps(error))])
def test_a_rejection_can_be_rebuilt_as_a_subclass_and_pickled(make, kind, clone):
    breaker = make()
    breaker.trip(5)
    original = rejection(breaker)
    rebuilt = kind(*original.args)
    rebuilt.add_note("a note")
    for error in (clone(original), clone(rebuilt)):
        assert (error.name, error.retry_after, str(error)) == ("test", 5, str(original))
    assert (type(error), error.__notes__) == (kind, ["a note"])


def test_a_test_can_make_its_own_rejection():
    assert str(CircuitOpenError("db", retry_after=3)) == "breaker 'db' is open; retry in 3 s"


def test_replacing_args_replaces_the_message():
    breaker = Breaker()
    breaker.trip()
    error = rejection(breaker)
    error.args = ("while saving",)
    assert str(error) == "while saving"


def test_a_function_and_its_rejection_cross_a_process_pool(run_python):
    program = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from tripcoil import CircuitOpenError, breaker

        @breaker(failure_threshold=1)
        def work():
            raise OSError

        if __name__ == "__main__":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                first, second = (pool.submit(work).exception() for _ in range(2))
            print(type(first).__name__, type(second).__name__, second.retry_after > 0)
    """
    assert run_python(program) == "OSError CircuitOpenError True"
