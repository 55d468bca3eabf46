"""Memory stays flat. Each test runs in a process of its own, where nothing else allocates."""

import pytest

PATHS = {
    "success": "succeed(VALUE)",
    "failure": "fail(VALUE)",
    "filters and listeners": "watched.call(body, VALUE), watched.call(throw, VALUE)",
    "rejection": "rejected(VALUE)",
    "fallback": "spared(VALUE), rescued(VALUE)",
    "permit": "plain.acquire().record(ERROR), plain.acquire()",
    "block": "block()",
    "async": "finish(coroutine(VALUE))",
    "returned coroutine": "finish(plain.call(lambda: idle(VALUE)))",
    "generator": "next(stream())",
    "async generator": "finish(consume())",
    "probe": "probing.call(probing.call, throw, VALUE)",
    "transition": "watched.trip(), watched.reset()",
    "stats": "plain.stats()",
    "pool": "pool.acquire().succeed()",
}

PRELUDE = """
    import gc, logging, sys
    from tripcoil import Breaker, Group, Pool, RejectedError

    def resident():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * 4096
"""

CALLS = """
    logging.disable()
    VALUE, ERROR = object(), KeyError()

    def body(value):
        return value

    def throw(value):
        raise OSError(value)

    async def idle(value):
        return value

    plain = Breaker(failure_threshold=10**9, max_concurrent=9)
    watched = Breaker(failure_threshold=10**9, errors=[body], is_failure=callable)
    watched.on("success", body), watched.on("failure", body), watched.on("state", body)
    shut, probing = Breaker(), Breaker(ignore=OSError)
    shut.trip(10**6), probing.trip(0)
    pool = Pool("pool", ["a", "b"])
    succeed, fail, rejected = plain(body), plain(throw), shut(body)
    spared = shut(body, fallback=lambda error, value: value)
    rescued = plain(throw, fallback=lambda error, value: value, fallback_on_failure=True)

    def block():
        with plain as call, plain.acquire():
            call.record(ERROR)

    @plain
    async def coroutine(value):
        async with plain:
            return value

    @plain
    def stream():
        yield VALUE

    @plain
    async def async_stream():
        yield VALUE

    async def consume():
        async for _ in async_stream():
            pass

    def finish(coroutine):
        next(coroutine.__await__(), None)

    def measure(calls, path=eval("lambda: (" + sys.argv[1] + ")")):
        for _ in range(calls):
            try:
                path()
            except (OSError, RejectedError):
                pass
        gc.collect()
        watched_objects = VALUE, ERROR, body, plain, watched, shut, shut.name, probing, pool["a"]
        return [*map(sys.getrefcount, watched_objects)], sys.getallocatedblocks(), resident()

    before, after = measure(10_000), measure(1_000_000)
    assert after[0] == before[0] and after[1] - before[1] < 1000, (before, after)
    print(after[2] - before[2])
"""


@pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)
def test_a_million_calls_leak_nothing(run_python, path):
    assert int(run_python(PRELUDE + CALLS, path)) < 4 << 20


def test_a_million_keys_leave_a_group_flat_and_spare_the_open_breaker(run_python):
    program = """
    group = Group("urls")
    group["down"].trip(10**6)
    for number in range(1_000_000):
        group[str(number)]
        if number == 50_000:
            before = resident()
    print(len(group), group["down"].state, resident() - before < 4 << 20)
    """
    assert run_python(PRELUDE + program) == "1000 open True"


def test_the_core_running_out_of_memory_is_a_memory_error(run_python):
    program = """
    import resource

    with open("/proc/self/statm") as statm:
        limit = int(statm.read().split()[0]) * 4096 + (20 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    held = []
    try:
        while True:
            held.append(Breaker(window_calls=10_000))
    except MemoryError:
        print(held.pop().call(int, "1"))
    """
    assert run_python(PRELUDE + program) == "1"
