"""Generators, context managers, awaitables and streams that a guarded function returns."""

import asyncio
import contextlib
import functools
import inspect
import types

import pytest


def tokens(error=None):
    yield "first"
    if error:
        raise error
    return "end"


async def async_tokens(error=None):
    for token in tokens(error):
        yield token


async def collect(stream):
    return [item async for item in stream]


class Pages:
    size = 10

    def __init__(self, error=None):
        self.error = error
        self.closed = False

    def __iter__(self):
        return tokens(self.error)

    def __aiter__(self):
        return async_tokens(self.error)

    def __await__(self):
        return asyncio.sleep(0, Pages(self.error)).__await__()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.closed = True


def drain(stream):
    return asyncio.run(collect(stream)) if hasattr(stream, "__aiter__") else list(stream)


@pytest.mark.parametrize("source", [tokens, async_tokens])
def test_a_returned_generator_counts_when_it_ends(make, counts, source):
    breaker = make(max_concurrent=1)
    stream = breaker.call(lambda: source(OSError()))
    assert isinstance(stream, type(source()))
    assert breaker.stats().in_flight == 1
    with pytest.raises(OSError):
        drain(stream)
    assert drain(breaker.call(lambda: source())) == ["first"]
    assert counts(breaker) == (1, 1, 0)


@pytest.mark.parametrize("source", [tokens, async_tokens])
def test_the_fallbacks_items_follow_a_returned_generators(make, source):
    guarded = make()(lambda e: source(e), fallback=lambda *_: ["spare"], fallback_on_failure=True)
    assert drain(guarded(OSError())) == ["first", "spare"]


def test_a_returned_generator_keeps_send_throw_and_its_value(make, counts):
    breaker = make(is_failure=lambda value: value == 2)

    def echo():
        try:
            yield (yield)
        except KeyError:
            return 2

    def primed():
        generator = echo()
        next(generator)
        return generator

    generator = breaker.call(primed)
    assert (inspect.isgenerator(generator), generator.send(1)) == (True, 1)
    with pytest.raises(StopIteration, match="2"):
        generator.throw(KeyError())
    assert counts(breaker) == (0, 1, 0)


@pytest.mark.parametrize("close", [True, False])
@pytest.mark.parametrize(("items", "expected"), [(0, (0, 0, 1)), (1, (1, 0, 0))])
def test_leaving_is_a_success_only_after_an_item(make, counts, close, items, expected):
    breaker = make()
    generator = breaker.call(lambda: tokens())
    if items:
        next(generator)
    if close:
        generator.close()
    else:
        del generator
    assert counts(breaker) == expected


def test_a_stream_shares_its_probe_and_is_timed_to_its_first_item(half_open, clock):
    breaker = half_open(slow_call=1)
    generator = breaker.call(lambda: (breaker.call(int) for _ in range(2)))
    next(generator)
    assert breaker.state == "closed"
    clock.advance(5)
    assert (list(generator), breaker.stats().slow, breaker.stats().rejected) == ([0], 0, 0)


def test_a_generator_based_coroutine_stays_awaitable(make, counts):
    breaker = make()

    @types.coroutine
    def old():
        yield
        return 1

    async def main():
        return await breaker.call(lambda: old())

    assert (asyncio.run(main()), counts(breaker)) == (1, (1, 0, 0))


@contextlib.contextmanager
def connection(error=None):
    if error:
        raise error
    yield "connection"


@pytest.mark.parametrize(
    "function", [connection, functools.partial(connection), lambda *args: connection(*args)]
)
def test_a_context_manager_is_guarded_from_entry_to_exit(half_open, counts, function):
    breaker = half_open(probes=2)
    guarded = breaker(function)
    with guarded() as value:
        assert (value, counts(breaker)) == ("connection", (0, 0, 0))
    with pytest.raises(OSError), guarded(OSError()):
        pass
    assert (breaker.state, counts(breaker)) == ("open", (1, 1, 0))


def test_above_asynccontextmanager_is_as_below(make, counts):
    breaker = make(failure_threshold=1)

    @breaker(fallback=lambda error: ["spare"])
    @contextlib.asynccontextmanager
    async def session():
        yield "session"

    async def main():
        early = session()
        with pytest.raises(OSError):
            async with session():
                raise OSError
        async with early as value:
            return value

    assert (asyncio.run(main()), counts(breaker)) == ("spare", (0, 1, 0))
    assert (session.__name__, session.breaker) == ("session", breaker)


def test_follow_await_takes_a_timeout_and_a_plain_fallback(make):
    breaker = make(failure_threshold=1)
    guarded = breaker(asyncio.Future, follow="await", timeout=0.001, fallback=lambda error: 1)
    with pytest.raises(TimeoutError):
        asyncio.run(guarded())
    assert asyncio.run(guarded()) == 1


def test_follow_await_refuses_what_cannot_be_awaited(make, counts):
    breaker = make()
    with pytest.raises(TypeError, match="gives a generator"):
        breaker(tokens, follow="await")
    with pytest.raises(TypeError, match="needs an awaitable"):
        asyncio.run(breaker(int, follow="await")())
    assert counts(breaker) == (0, 0, 1)


def entered(stream):
    with stream as pages:
        return list(pages)


def awaited(stream):
    async def main():
        return await collect(await stream)

    return asyncio.run(main())


READERS = [list, drain, entered, awaited]


@pytest.mark.parametrize("read", READERS)
def test_follow_iterate_counts_however_it_is_read(make, counts, read):
    breaker = make()
    guarded = breaker(Pages, follow="iterate")
    assert read(guarded()) == ["first"]
    with pytest.raises(OSError):
        read(guarded(OSError()))
    assert counts(breaker) == (1, 1, 0)


@pytest.mark.parametrize("read", READERS)
def test_follow_iterate_falls_back_however_it_is_read(make, read):
    guarded = make(failure_threshold=1)(
        Pages, follow="iterate", fallback=lambda *_: ["spare"], fallback_on_failure=True
    )
    assert [read(guarded(OSError())), read(guarded())] == [["first", "spare"], ["spare"]]


@pytest.mark.parametrize(("items", "expected"), [(None, []), ([1], [1]), (tokens(), ["first"])])
def test_a_fallbacks_items_keep_their_length(make, items, expected):
    breaker = make()
    breaker.trip()
    stream = breaker(Pages, follow="iterate", fallback=lambda error: items)()
    assert (list(stream), bool(stream)) == (expected, bool(expected))
    if isinstance(items, list):
        assert (len(stream), stream[0]) == (1, 1)


def test_a_stream_keeps_its_attributes_and_gains_no_protocol(make):
    pages = Pages()
    stream = make()(lambda: pages, follow="iterate")()
    stream.size += 1
    assert (isinstance(stream, Pages), pages.size) == (True, 11)
    assert not hasattr(stream, "__next__")


def test_the_readers_own_error_or_early_exit_is_no_failure(make, counts):
    breaker = make()
    guarded = breaker(Pages, follow="iterate")
    kept = guarded()
    for _ in kept:
        break
    with pytest.raises(KeyError), guarded() as pages:
        for _ in pages:
            raise KeyError
    assert (pages.closed, counts(breaker)) == (True, (2, 0, 0))


@pytest.mark.parametrize("is_async", [True, False])
def test_follow_iterate_goes_on_after_an_await(make, counts, is_async):
    breaker = make()

    async def create():
        return Pages(OSError())

    with pytest.raises(OSError):
        awaited(breaker(create if is_async else lambda: create(), follow="iterate")())
    assert counts(breaker) == (0, 1, 0)
