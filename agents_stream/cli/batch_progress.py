"""Runs a batch under a progress bar."""

import asyncio

from agents_stream.batch.runner import BatchRunner, BatchStatus
from agents_stream.cli.progress import progress_bar
from agents_stream.cli.terminal import tell


async def run_with_progress(runner: BatchRunner, sample: list[int] | None = None) -> None:
    """Runs the batch, or only the rows in `sample`. If cancelled, it says how to resume."""
    spool = runner.spool
    total = spool.total if sample is None else runner.progress.started + len(sample)
    try:
        with progress_bar(runner.flow.name, total) as (bar, task):
            await runner.run(
                lambda now: bar.update(task, completed=now.finished, description=_note(now)), sample
            )
    except asyncio.CancelledError:
        tell(f"Stopping at {spool.finished:,} of {spool.total:,}. Repeat this to resume.")
        raise


def _note(now: BatchStatus) -> str:
    if now.paused:
        return "paused"
    if now.waiting:
        return f"{now.waiting:,} waiting"
    return "yielding to live events" if now.yielding else ""
