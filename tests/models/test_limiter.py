import asyncio

from agents_stream.models.limiter import Limiter, is_backfill


async def test_a_batchs_calls_queue_behind_the_others_and_are_still_made():
    limiter, order = Limiter(1), []

    async def call(name):
        is_backfill.set(name.startswith("row"))
        await limiter.enter()
        order.append(name)
        await asyncio.sleep(0)
        limiter.leave()

    async with asyncio.timeout(5):
        await asyncio.gather(*map(call, ["row 1", "row 2", "live 1", "row 3", "live 2"]))
    assert order == ["row 1", "live 1", "live 2", "row 2", "row 3"]
