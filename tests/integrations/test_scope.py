"""The blocks by which a guard's hooks find the call that they are a part of."""

import asyncio
import contextvars

import grpc

import tripcoil.grpc
from tripcoil._clients.layers import Sending


def test_a_task_that_outlives_a_block_is_no_longer_in_it():
    with Sending():
        context = contextvars.copy_context()
        assert context.run(Sending.current) is not None
    assert (context.run(Sending.current), Sending.current()) == (None, None)


def test_a_dropped_coroutine_leaves_the_block_of_whoever_closes_it():
    async def send():
        with Sending():
            await asyncio.sleep(0)

    def close_inside_another(coroutine):
        with (own := Sending()):
            coroutine.close()
            return Sending.current() is own

    for first, then in [[contextvars.Context()] * 2, [contextvars.Context() for _ in "ab"]]:
        first.run((coroutine := send()).send, None)
        assert then.run(close_inside_another, coroutine)
        assert first.run(Sending.current) is then.run(Sending.current) is None


def test_a_dropped_grpc_call_closes_in_any_context_and_can_be_made_again():
    interceptors, context = tripcoil.grpc.aio_interceptors(), contextvars.Context()
    details = grpc.aio.ClientCallDetails("/shop.Prices/Get", None, None, None, None)
    for _ in range(2):
        call = interceptors[0].intercept_unary_unary(lambda *_: asyncio.sleep(0), details, b"")
        context.run(call.send, None)
        call.close()
    assert interceptors.group["shop.Prices"].stats().failures == 0
