import asyncio
import contextlib

import pytest

from tripcoil import CircuitOpenError


def drain(items):
    async def collect():
        return [item async for item in items]

    return asyncio.run(collect())


def test_a_generator_keeps_send_throw_and_its_return_value(make, counts):
    breaker = make()

    @breaker
    def talk():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "done"

    generator = talk()
    assert [next(generator), generator.send(5), generator.throw(KeyError)] == ["ready", 5, "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    assert counts(breaker) == (1, 0, 0)


def test_an_async_generator_keeps_asend_and_athrow(make, counts):
    breaker = make()

    @breaker
    async def talk():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"

    async def main():
        generator = talk()
        heard = [await anext(generator), await generator.asend(5), await generator.athrow(KeyError)]
        return heard, await anext(generator, "done")

    assert asyncio.run(main()) == (["ready", 5, "caught"], "done")
    assert counts(breaker) == (1, 0, 0)


def stream(*steps):
    for step in steps:
        yield step()


async def async_stream(*steps):
    for step in steps:
        yield step()


kinds = pytest.mark.parametrize(("source", "consume"), [(stream, list), (async_stream, drain)])


@kinds
def test_a_failure_in_mid_stream_counts(make, counts, source, consume):
    breaker = make()
    with pytest.raises(ZeroDivisionError):
        consume(breaker.call(source, int, lambda: 1 / 0))
    assert counts(breaker) == (0, 1, 0)


@kinds
def test_a_generator_is_admitted_at_its_first_resume(make, source, consume):
    breaker = make()
    items = breaker(source)(int)
    breaker.trip()
    with pytest.raises(CircuitOpenError):
        consume(items)


@kinds
@pytest.mark.parametrize(("first", "second", "slow"), [(0, 9, 0), (9, 0, 1)])
def test_a_generator_is_timed_to_its_first_item(make, clock, source, consume, first, second, slow):
    breaker = make(slow_call=1)
    consume(breaker(source)(lambda: clock.advance(first), lambda: clock.advance(second)))
    assert breaker.stats().slow == slow


@kinds
def test_a_fallback_supplies_the_items(make, source, consume):
    breaker = make(failure_threshold=1)
    guarded = breaker(source, fallback=lambda error, *_: source(str), fallback_on_failure=True)
    assert consume(guarded(int, lambda: 1 / 0)) == [0, ""]
    assert consume(guarded(int)) == [""]
    assert consume(breaker(source, fallback=lambda error: [1, 2])()) == [1, 2]
    assert consume(breaker(source, fallback=lambda error: None)()) == []


@kinds
def test_is_failure_is_not_asked_about_a_stream_without_a_result(make, counts, source, consume):
    breaker = make(is_failure=lambda result: result is None)
    assert consume(breaker(source)()) == []
    assert counts(breaker) == (1, 0, 0)


def test_closing_early_is_a_success_and_runs_the_clean_up(make, counts):
    breaker = make()
    cleaned = []

    @breaker
    def rows():
        try:
            yield from range(9)
        finally:
            cleaned.append(True)

    rows().close()
    assert counts(breaker) == (0, 0, 0)
    assert next(rows()) == 0
    assert (cleaned, counts(breaker)) == ([True], (1, 0, 0))


@pytest.mark.parametrize("closed_by", ["the caller", "the event loop"])
def test_closing_an_async_generator_early_is_a_success(make, counts, caplog, closed_by):
    breaker = make()
    cleaned = []

    @breaker
    async def rows():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        await anext(generator)
        if closed_by == "the caller":
            await generator.aclose()

    generator = rows()
    asyncio.run(main())
    assert (cleaned, counts(breaker), caplog.records) == ([True], (1, 0, 0), [])


def test_a_probe_is_lent_to_the_generator_and_passes_with_its_first_item(half_open):
    breaker = half_open(probes=2)
    generator = breaker(stream)(*[breaker(int)] * 2)
    other = breaker.acquire()
    assert next(generator) == 0
    with pytest.raises(CircuitOpenError):
        breaker.call(int)
    other.succeed()
    assert (breaker.state, list(generator)) == ("closed", [0])


def test_a_probe_is_lent_to_the_async_generator_and_passes_with_its_first_item(half_open):
    breaker = half_open()

    async def main():
        return [breaker.state async for _ in breaker(async_stream)(*[breaker(int)] * 2)]

    assert (asyncio.run(main()), breaker.stats().rejected) == (["closed"] * 2, 0)


@pytest.mark.parametrize("place", ["above", "below", "returned"])
@pytest.mark.parametrize(("error", "state"), [(None, "closed"), (OSError, "open")])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_managers_probe_is_its_block(half_open, place, error, state, is_async):
    def session():
        yield

    async def async_session():
        yield

    breaker, function = half_open(), async_session if is_async else session
    manager = contextlib.asynccontextmanager if is_async else contextlib.contextmanager
    guarded = {
        "above": breaker(manager(function)),
        "below": manager(breaker(function)),
        "returned": breaker(lambda: manager(function)()),
    }[place]

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(guarded()) if is_async else stack.enter_context(
                guarded()
            )
            assert breaker.state == "half_open"
            if error:
                raise error

    with contextlib.suppress(OSError):
        asyncio.run(main())
    assert breaker.state == state


def test_a_long_stream_holds_its_slot_but_is_no_stall(make, clock):
    breaker = make(slow_call=1, stall_threshold=1, max_concurrent=2)
    with contextlib.closing(breaker(stream)(int, int)) as generator:
        next(generator)
        clock.advance(60)
        assert (breaker.call(int), breaker.stats().in_flight) == (0, 1)
    assert breaker.stats().in_flight == 0
