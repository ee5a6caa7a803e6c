"""A worker that can be stopped inside a transaction, and whose checkpoint can be broken.

SIGUSR1 kills it inside its next transaction. SIGUSR2 holds the next one that writes to the topic
and partition in AIM_AT just before its commit, until another SIGUSR2.
"""

import asyncio
import os
import signal

from aiokafka import AIOKafkaProducer

from agents_stream.cli.main import main
from agents_stream.core.log import log
from agents_stream.runtime.tasks.progress import Progress

COMMIT = AIOKafkaProducer.commit_transaction


async def die_in_place_of_committing(producer):
    os.kill(os.getpid(), signal.SIGKILL)


def arm(*_):
    AIOKafkaProducer.commit_transaction = die_in_place_of_committing


def aim(*_):
    topic, partition = os.environ["AIM_AT"].split(":")
    released = []

    async def hold_before_committing(producer):
        if (topic, int(partition)) in producer._txn_manager._txn_partitions:
            AIOKafkaProducer.commit_transaction = COMMIT
            signal.signal(signal.SIGUSR2, lambda *_: released.append(True))
            log.info("commit held", id=producer._txn_manager.transactional_id)
            while not released:
                await asyncio.sleep(0.02)
            signal.signal(signal.SIGUSR2, aim)
        await COMMIT(producer)

    AIOKafkaProducer.commit_transaction = hold_before_committing
    log.info("aiming")


def forget_unfinished(progress):
    return []


def forget_finished(progress):
    return [(progress.low, progress.next - 1)] if progress.low < progress.next else []


BREAKAGES = {"forget-unfinished": forget_unfinished, "forget-finished": forget_finished}

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, arm)
    signal.signal(signal.SIGUSR2, aim)
    if breakage := os.environ.get("BREAK_CHECKPOINT"):
        Progress.unfinished = BREAKAGES[breakage]
    main()
