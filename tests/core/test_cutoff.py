import asyncio

import pytest

from agents_stream.core.cutoff import Cutoff


async def sleep_within(cutoff):
    with cutoff:
        await asyncio.sleep(20)


async def test_a_late_block_times_out_and_its_task_goes_on():
    with pytest.raises(TimeoutError):
        await sleep_within(Cutoff(0.01))
    assert not asyncio.current_task().cancelling()


async def test_a_block_that_has_ended_is_left_alone():
    with (cutoff := Cutoff(0.01)):
        pass
    cutoff.expire()
    await asyncio.sleep(0.03)


@pytest.mark.parametrize(("cancels", "kind"), [(0, TimeoutError), (1, asyncio.CancelledError)])
async def test_expiring_does_not_hide_a_cancellation(cancels, kind):
    task = asyncio.create_task(sleep_within(cutoff := Cutoff()))
    await asyncio.sleep(0)
    cutoff.expire()
    cutoff.expire()
    if cancels:
        task.cancel()
    with pytest.raises(kind):
        await task


async def test_an_outer_cutoff_passes_through_an_inner_one():
    with pytest.raises(TimeoutError), Cutoff(0.01):
        try:
            await sleep_within(Cutoff(10))
        except TimeoutError:
            pytest.fail("the inner one took it for its own")
