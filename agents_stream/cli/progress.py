"""A progress bar on stderr, if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from rich import progress
from rich.console import Console


@contextmanager
def progress_bar(name: str, total: int) -> Iterator[tuple[progress.Progress, progress.TaskID]]:
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn(name),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
    )
    # What users' tools print must not end up among the results.
    with bar, redirect_stdout(sys.stderr):
        yield bar, bar.add_task("", total=total)
