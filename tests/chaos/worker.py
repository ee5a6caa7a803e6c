"""A worker that dies inside its next transaction on SIGUSR1, or can be held inside one.

Its checkpoint can be broken too.
"""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from aiokafka import AIOKafkaProducer

from agents_stream.cli.main import main
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker

COMMIT = AIOKafkaProducer.commit_transaction
AIM, HELD = "aim", "held-"


async def die_in_place_of_committing(producer):
    os.kill(os.getpid(), signal.SIGKILL)


def arm(*_):
    AIOKafkaProducer.commit_transaction = die_in_place_of_committing


async def commit_unless_aimed_at(producer):
    with suppress(FileNotFoundError):
        topic, partition = json.loads(Path(AIM).read_text())
        if (topic, partition) in producer._txn_manager._txn_partitions:
            held = Path(AIM).rename(f"{HELD}{os.getpid()}")
            while held.exists():
                await asyncio.sleep(0.02)
    await COMMIT(producer)


def aim_at(folder, topic, partition):
    """The next transaction there waits before its commit, until `held_file` is deleted."""
    (folder / "next-aim").write_text(json.dumps([topic, partition]))
    (folder / "next-aim").rename(folder / AIM)


def held_file(folder, worker):
    return folder / f"{HELD}{worker.popen.pid}"


def forget_unfinished(progress):
    return []


def forget_finished(progress):
    return [(progress.low, progress.next - 1)] if progress.low < progress.next else []


BREAKAGES = {"forget-unfinished": forget_unfinished, "forget-finished": forget_finished}

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, arm)
    AIOKafkaProducer.commit_transaction = commit_unless_aimed_at
    if breakage := os.environ.get("BREAK_CHECKPOINT"):
        OffsetTracker.unfinished = BREAKAGES[breakage]
    main()
