import asyncio
import copy
import functools
import gc
import inspect
import pickle
import types
import weakref
from unittest import mock

import pytest

from tripcoil import Breaker, CircuitOpenError

shared = Breaker("decorator tests")


@shared
def documented(x: int, y: str = "y") -> str:
    """Some words."""
    return y * x


class Client:
    @shared
    def method(self, x):
        return self, x

    @shared
    @classmethod
    def above_classmethod(cls, x):
        return cls, x

    @classmethod
    @shared
    def below_classmethod(cls, x):
        return cls, x

    @shared
    @staticmethod
    def above_staticmethod(x):
        return x

    @property
    @shared
    def value(self):
        return 7

    def __call__(self, x):
        return x


def test_a_guarded_function_looks_like_the_function():
    assert (documented.__name__, documented.__doc__) == ("documented", "Some words.")
    assert documented.__module__ == __name__
    assert str(inspect.signature(documented)) == "(x: int, y: str = 'y') -> str"
    assert inspect.get_annotations(documented) == {"x": int, "y": str, "return": str}
    assert inspect.isfunction(documented)
    assert isinstance(documented, types.FunctionType)
    assert "Some words" in inspect.getsource(documented)
    assert repr(documented).startswith("<function documented")
    assert documented.breaker is shared
    assert weakref.ref(documented)() is copy.deepcopy(documented) is documented


def test_attributes_can_be_set_and_are_carried_by_wraps(make):
    guarded = make()(lambda: 1)
    guarded.csrf_exempt = True
    guarded.__name__ = "renamed"
    outer = functools.wraps(guarded)(lambda: 2)
    assert (outer.csrf_exempt, outer.__name__) == (True, "renamed")
    del guarded.csrf_exempt
    assert "csrf_exempt" not in vars(guarded)


def test_each_kind_of_function_keeps_its_kind(make):
    async def coroutine():
        pass

    def generator():
        yield

    async def async_generator():
        yield

    tests = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    for function in (lambda: None, coroutine, generator, async_generator):
        expected = [test(function) for test in tests]
        for guarded in (make()(function), make()(functools.partial(function))):
            assert [test(guarded) for test in tests] == expected


def test_methods_of_every_kind_bind():
    client = Client()
    before = shared.stats().successes
    bound = client.method
    assert client.method(1) == bound(1) == Client.method(client, x=1) == (client, 1)
    assert client.above_classmethod(1) == Client.below_classmethod(1) == (Client, 1)
    assert client.above_staticmethod(7) == Client.above_staticmethod(7) == client.value
    assert inspect.ismethod(bound)
    assert shared.stats().successes == before + 8


@pytest.mark.parametrize("function", [functools.partial(max, 1), Client(), abs, int])
def test_any_callable_can_be_guarded(make, counts, function):
    breaker = make()
    assert breaker(function)(5) == breaker.call(function, 5) == 5
    assert counts(breaker) == (2, 0, 0)


def test_an_object_with_an_async_call_is_async(make):
    class Handler:
        async def __call__(self):
            return 1

    guarded = make()(Handler())
    assert inspect.iscoroutinefunction(guarded)
    assert asyncio.run(guarded()) == 1


def test_no_keyword_is_taken_from_the_function(make):
    keywords = dict.fromkeys(["func", "fn", "function", "self", "call", "fallback", "error"], 1)

    async def echo(**keywords):
        return keywords

    breaker = make()
    assert breaker(dict)(**keywords) == breaker.call(dict, **keywords) == keywords
    for function in (echo, lambda **keywords: echo(**keywords)):
        assert asyncio.run(breaker.call(function, **keywords)) == keywords


def test_a_fallback_gets_the_rejection_and_the_arguments(make):
    breaker = make()
    guarded = breaker(fallback=lambda *args, **kwargs: (args, kwargs))(pytest.fail)
    breaker.trip()
    (error, *args), kwargs = guarded(1, 2, key=3)
    assert (type(error), args, kwargs) == (CircuitOpenError, [1, 2], {"key": 3})


def test_fallback_on_failure_adds_only_the_errors_that_count(make):
    def throw(error):
        raise error

    breaker = make(errors=[OSError, KeyboardInterrupt])
    options = {"fallback": lambda error, _: "fallback"}
    guarded = breaker(throw, **options, fallback_on_failure=True)
    assert guarded(OSError) == "fallback"
    for error in (KeyError, KeyboardInterrupt, CircuitOpenError("other")):
        with pytest.raises((KeyError, KeyboardInterrupt, CircuitOpenError)):
            guarded(error)
    with pytest.raises(OSError):
        breaker(throw, **options)(OSError)


def test_a_fallbacks_own_error_names_its_cause_and_is_not_counted(make, counts):
    breaker = make()
    guarded = breaker(lambda: 1 / 0, fallback=lambda error: {}["key"], fallback_on_failure=True)
    with pytest.raises(KeyError) as raised:
        guarded()
    assert isinstance(raised.value.__context__, ZeroDivisionError)
    assert counts(breaker) == (0, 1, 0)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: b(5), "guards a callable"),
        (lambda b: b(None), "guards a callable"),
        (lambda b: b.call(5), "guards a callable"),
        (lambda b: b.call(), "needs a function"),
        (lambda b: b(fallback=5), "fallback must be callable"),
        (lambda b: b(fallback_on_failure=True), "no effect without fallback"),
        (lambda b: b(fallback=int, fallback_on_failure="no"), "True or False"),
        (lambda b: b(cooldown=5), "settings go to Breaker"),
        (lambda b: b(timeout=0), "timeout must be"),
        (lambda b: b(timeout=1)(int), "client's own timeout, and slow_call"),
    ],
)
def test_misuse_is_refused_before_any_call(make, counts, misuse, message):
    breaker = make()
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(breaker)
    assert counts(breaker) == (0, 0, 0)


def test_create_autospec_keeps_the_signature():
    function = mock.create_autospec(documented)
    function(1)
    with pytest.raises(TypeError):
        function()
    client = mock.create_autospec(Client, instance=True)
    client.method(1)
    client.method.assert_called_once_with(x=1)
    with pytest.raises(TypeError):
        client.method()


def test_a_guarded_function_is_pickled_by_name():
    for function in (documented, Client.method):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_cycle_through_the_function_is_collected():
    def build():
        breaker = Breaker("test", errors=lambda error: guarded)
        guarded = breaker(lambda: guarded, fallback=lambda error: guarded)
        breaker.on("state", lambda event: guarded)
        return weakref.ref(breaker)

    reference = build()
    gc.collect()
    assert reference() is None


def test_a_million_nested_wrappers_raise_recursion_error(run_python):
    program = """
        import tripcoil
        breaker = tripcoil.Breaker("deep", errors=OSError)

        def decorated():
            function = int
            for _ in range(50_000):
                function = breaker(function)
            for _ in range(950_000):
                function = breaker._guard(function, None, False)
            function()

        def recursive():
            breaker.call(recursive)

        for nest in (decorated, recursive):
            try:
                nest()
            except RecursionError:
                print("refused")
    """
    assert run_python(program).split() == ["refused"] * 2
