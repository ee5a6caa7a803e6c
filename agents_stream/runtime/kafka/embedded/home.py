"""The folder and the file locks through which commands share one embedded broker.

The locks are `flock`s, which the operating system releases however their holder dies.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agents_stream.core.settings import home_folder


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def held(self, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
        """Hold the lock for the block, and yield True.

        Without `wait`, yield False if it is taken.
        """
        mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        with self._path.open("a") as file:
            try:
                fcntl.flock(file, mode)
                taken = True
            except BlockingIOError:
                taken = False
            yield taken

    def is_held(self) -> bool:
        with self.held(wait=False) as taken:
            return not taken


class Home:
    """The embedded broker's paths and locks, in the home folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder.resolve() if folder else home_folder()
        self.kafka = self.folder / "kafka"
        self.port_file = self.folder / "port"
        self.pid_file = self.folder / "keeper.pid"
        self.control = Lock(self.folder / "control.lock")
        """Held by whoever is starting, joining, leaving or stopping the broker."""
        self.users = Lock(self.folder / "users.lock")
        """Shared by every command that uses the broker."""
        self.supervisor = Lock(self.folder / "keeper.lock")
        """Held by the process that supervises the broker, for as long as it lives."""

    @property
    def port(self) -> int:
        """The port that the broker last used, or 0 if it has never run."""
        try:
            return int(self.port_file.read_text())
        except (OSError, ValueError):
            return 0
