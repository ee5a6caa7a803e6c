"""The table on disk, and the order in which tasks finish."""

import asyncio
import random

import pytest

from agents_stream.runtime import disk_table
from agents_stream.runtime.concurrency import FinishOrder
from agents_stream.runtime.disk_table import DiskTable, discard


@pytest.mark.parametrize("pending", [3, 5000])
def test_a_disk_table_holds_what_a_dict_would(monkeypatch, pending):
    monkeypatch.setattr(disk_table, "PENDING_KEYS", pending)
    chance, table, expected = random.Random(1), DiskTable(), {}
    assert not table
    for _ in range(2000):
        key = f"p/{chance.randrange(40)}"
        if chance.random() < 0.6:
            table[key] = expected[key] = chance.randbytes(chance.randrange(3))
        else:
            discard(table, key)
            discard(expected, key)
        other = f"p/{chance.randrange(40)}"
        assert table.get(other) == expected.get(other)
    table.drop_prefix("p/")
    assert dict(table.scan()) == dict(table) == {key[2:]: value for key, value in expected.items()}


async def test_tasks_finish_in_order_though_some_are_cancelled():
    chance, order, finished = random.Random(1), FinishOrder(), []

    async def work(number):
        with order.place() as turn:
            for _ in range(chance.randrange(20)):
                await asyncio.sleep(0)
            await turn()
            finished.append(number)

    tasks = [asyncio.create_task(work(number)) for number in range(300)]
    for _ in range(3):
        await asyncio.sleep(0)
    cancelled = [number for number in range(20, 300, 7) if tasks[number].cancel()]
    async with asyncio.timeout(5):
        await asyncio.wait(tasks)
    assert cancelled
    assert finished == [number for number in range(300) if number not in cancelled]
