import asyncio
import threading

import pytest

from agents_stream.grounding.loading import load_once


async def test_a_slow_load_holds_up_only_its_own_callers():
    allowed, calls = threading.Event(), []

    def load(name):
        calls.append(name)
        assert name == "quick" or allowed.wait(10)
        return name.upper()

    # More callers than the event loop has threads to lend.
    impatient, *others = [asyncio.create_task(load_once(load, "slow")) for _ in range(50)]
    await asyncio.sleep(0)
    async with asyncio.timeout(5):
        assert await load_once(load, "quick") == "QUICK"
    impatient.cancel()
    allowed.set()
    assert set(await asyncio.gather(*others)) == {"SLOW"}
    assert sorted(calls) == ["quick", "slow"]


async def test_a_failed_load_is_tried_again():
    outcomes = [0, 4]

    def load():
        return 8 / outcomes.pop(0)

    with pytest.raises(ZeroDivisionError):
        await load_once(load)
    assert [await load_once(load), await load_once(load)] == [2, 2]
