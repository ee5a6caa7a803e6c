"""A worker that dies inside its next transaction on SIGUSR1, and freezes there on SIGUSR2.

It can also be held inside a transaction, freeze as it takes tasks over, or break its checkpoint.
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
from agents_stream.runtime.kafka.worker.takeover import Takeover

COMMIT = AIOKafkaProducer.commit_transaction
AIM, HELD = "aim", "held-"
TAKEOVER_STEPS = (
    "_prove_membership",
    "_fence_locks",
    "_read_writers",
    "_fence_writers",
    "_restore",
    "_claim",
)


async def die_in_place_of_committing(producer):
    os.kill(os.getpid(), signal.SIGKILL)


def arm(*_):
    AIOKafkaProducer.commit_transaction = die_in_place_of_committing


async def freeze_and_commit(producer):
    AIOKafkaProducer.commit_transaction = commit_unless_aimed_at
    os.kill(os.getpid(), signal.SIGSTOP)
    await COMMIT(producer)


def arm_to_freeze(*_):
    AIOKafkaProducer.commit_transaction = freeze_and_commit


def freeze_once_after(step):
    unfrozen = getattr(Takeover, step)

    async def frozen(*arguments):
        setattr(Takeover, step, unfrozen)
        returned = await unfrozen(*arguments)
        os.kill(os.getpid(), signal.SIGSTOP)
        return returned

    setattr(Takeover, step, frozen)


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
    signal.signal(signal.SIGUSR2, arm_to_freeze)
    AIOKafkaProducer.commit_transaction = commit_unless_aimed_at
    if step := os.environ.get("FREEZE_AFTER"):
        freeze_once_after(step)
    if breakage := os.environ.get("BREAK_CHECKPOINT"):
        OffsetTracker.unfinished = BREAKAGES[breakage]
    main()
