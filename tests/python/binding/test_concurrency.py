"""Threads, forks and subinterpreters."""

import contextlib
import gc
import sys
import sysconfig
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from tripcoil import Breaker, Permit, RejectedError


def together(count, function):
    with ThreadPoolExecutor(count) as threads:
        for future in [threads.submit(function) for _ in range(count)]:
            future.result()


def test_no_lock_is_held_across_a_call(counts):
    breaker = Breaker()
    all_inside = threading.Barrier(20, timeout=60)
    together(20, breaker(all_inside.wait))
    assert counts(breaker) == (20, 0, 0)


def test_counts_are_exact_under_threads_and_transitions():
    breaker = Breaker(failure_threshold=3, cooldown=0.0001, probes=2, max_concurrent=3)
    guarded = breaker(lambda number: 1 / (number // 4 % 50))

    def work():
        for number in range(5000):
            unsubscribe = breaker.on("success", id)
            with contextlib.suppress(RejectedError, ZeroDivisionError):
                guarded(number)
            with contextlib.suppress(RejectedError), breaker as call:
                call.ignore()
            unsubscribe()

    together(4, work)
    stats = breaker.stats()
    assert stats.successes + stats.failures + stats.ignored + stats.rejected == 40_000
    assert stats.in_flight == 0


def test_threads_that_report_one_permit_record_it_once(counts):
    breaker = Breaker()
    permits = [breaker.acquire() for _ in range(20_000)]
    together(4, lambda: [permit.succeed() for permit in permits])
    assert counts(breaker) == (20_000, 0, 0)


def test_a_breaker_whose_blocks_ran_on_many_threads_is_freed_and_leaks_nothing(counts):
    def use():
        breaker = Breaker()

        def work():
            for _ in range(300):
                with breaker, breaker:
                    pass

        together(80, work)
        gc.collect()
        assert counts(breaker) == (48_000, 0, 0)
        return weakref.ref(breaker)

    gc.collect()
    before = sys.getrefcount(Permit)
    reference = use()
    gc.collect()
    after = sys.getrefcount(Permit)
    assert (reference(), after) == (None, before)


def test_the_gil_is_left_as_the_build_has_it(run_python):
    program = "import sys, tripcoil; print(getattr(sys, '_is_gil_enabled', lambda: True)())"
    assert run_python(program) == str(not sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_a_fork_during_other_threads_calls_leaves_the_child_working(run_python):
    program = """
        import os, threading, tripcoil, tripcoil._group

        full = tripcoil.Breaker("full", max_concurrent=1)
        probing = tripcoil.Breaker("probing")
        probing.trip(0)
        group = tripcoil.Group("group")
        inside, forked = threading.Event(), threading.Event()

        def hold_everything():
            with full, probing, tripcoil._group._naming:
                inside.set()
                forked.wait()

        threading.Thread(target=hold_everything).start()
        inside.wait()
        if os.fork() == 0:
            for breaker in (full, probing, group["key"], tripcoil.breaker("new")):
                with breaker:
                    pass
                print(breaker.state, flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert run_python(program).split() == ["closed"] * 4


@pytest.mark.parametrize("store", ["None", "'breakers'"])
def test_a_fork_inside_a_call_frees_its_slot_once(run_python, store):
    program = f"""
        import os, tripcoil

        breaker = tripcoil.Breaker("db", max_concurrent=1, store={store})
        with breaker:
            if child := os.fork():
                os.wait()
                print(breaker.stats().in_flight)
        if child:
            print(breaker.stats().in_flight, breaker.call(int))
    """
    assert run_python(program).split() == ["1", "0", "0"]


def test_subinterpreters_have_their_own_registry_and_share_a_store(run_python):
    interpreters = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    program = f"""
        import {interpreters} as interpreters
        import threading
        import tripcoil

        WORK = '''if True:
            import tripcoil
            assert tripcoil.breaker("named").state == "closed"
            shared = tripcoil.Breaker("shared", store="breakers")
            guarded = shared(int)
            for _ in range(1000):
                guarded()
                with tripcoil.breaker("named"):
                    pass
        '''

        def work():
            interpreter = interpreters.create()
            failure = interpreters.run_string(interpreter, WORK)
            assert failure is None, failure
            interpreters.destroy(interpreter)

        tripcoil.breaker("named").force_open()
        work()
        threads = [threading.Thread(target=work) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print(tripcoil.Store("breakers").get("shared").stats().successes)
    """
    assert run_python(program) == "3000"


def test_the_interpreter_exits_cleanly_with_calls_unfinished(run_python):
    program = """
        import tripcoil

        breaker = tripcoil.Breaker("db", max_concurrent=9)

        class Late:
            def __del__(self, call=breaker.call):
                print(call(int, "1"))

        @breaker
        def stream():
            with breaker:
                yield

        breaker.trip(0)
        generator, late = stream(), Late()
        next(generator)
        breaker.reset()
        permit = breaker.acquire()
        breaker.__enter__()
    """
    assert run_python(program) == "1"
