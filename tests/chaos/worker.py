"""A worker that dies inside its next transaction on SIGUSR1, and whose checkpoint can be broken."""

import os
import signal

from aiokafka import AIOKafkaProducer

from agents_stream.cli.main import main
from agents_stream.runtime.tasks.progress import Progress


async def die_in_place_of_committing(producer):
    os.kill(os.getpid(), signal.SIGKILL)


def arm(*_):
    AIOKafkaProducer.commit_transaction = die_in_place_of_committing


def forget_unfinished(progress):
    return []


def forget_finished(progress):
    return [(progress.low, progress.next - 1)] if progress.low < progress.next else []


BREAKAGES = {"forget-unfinished": forget_unfinished, "forget-finished": forget_finished}

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, arm)
    if breakage := os.environ.get("BREAK_CHECKPOINT"):
        Progress.unfinished = BREAKAGES[breakage]
    main()
