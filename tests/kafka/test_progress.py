import random

import pytest

from agents_stream.runtime.kafka.records import Checkpoint
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker


@pytest.mark.parametrize("seed", range(200))
def test_each_record_commits_once_whatever_the_order_gaps_and_crashes(seed):
    dice = random.Random(seed)
    end = dice.randint(1, 150)
    log = sorted(dice.sample(range(end), dice.randint(0, end)))  # the gaps are markers
    stored, committed = Checkpoint(topic="t", partition=0, next=0).model_dump_json(), []
    while (checkpoint := Checkpoint.model_validate_json(stored)).low < end:
        assert [offset for offset in log if checkpoint.is_finished(offset)] == sorted(committed)
        progress = OffsetTracker(checkpoint.next, checkpoint.unfinished)
        unread, running, finished = [offset for offset in log if offset >= progress.low], [], []
        while (
            action := dice.choices(["read", "finish", "commit", "crash"], [10, 8, 4, 1])[0]
        ) != "crash":
            if action == "read" and not unread:
                progress.pass_to(end)
            elif action == "read":
                progress.pass_to(unread[0])
                # Live records and handovers overtake.
                offset = unread.pop(dice.choice([0, 0, dice.randrange(len(unread))]))
                running += [offset] * progress.admit(offset)
            elif action == "finish" and running:
                finished.append(running.pop(dice.randrange(len(running))))
            elif action == "commit":
                for offset in finished:
                    progress.finish(offset)
                committed, finished = committed + finished, []
                update = {"next": progress.next, "unfinished": progress.unfinished()}
                stored = checkpoint.model_copy(update=update).model_dump_json()
    assert sorted(committed) == log


def test_the_checkpoint_stays_small_behind_one_slow_record():
    progress = OffsetTracker(0)
    progress.admit(0)
    for offset in range(2, 100_000, 2):
        progress.pass_to(offset)
        progress.admit(offset)
        progress.finish(offset)
    assert (progress.low, progress.unfinished()) == (0, [(0, 0)])


def test_a_record_far_ahead_leaves_those_before_it_unfinished():
    progress = OffsetTracker(5)
    progress.admit(10**9)
    progress.finish(10**9)
    assert (progress.low, progress.unfinished()) == (5, [(5, 10**9 - 1)])
    assert not progress.admit(10**9)


def test_records_that_expired_while_unfinished_are_counted():
    progress = OffsetTracker(10, [(2, 3), (8, 8)])
    assert (progress.pass_to(5), progress.low) == (2, 8)
    assert (progress.pass_to(12), progress.low) == (3, 12)
