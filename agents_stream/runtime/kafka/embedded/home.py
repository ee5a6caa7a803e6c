"""The folder through which commands share one broker, and the locks that they share it by.

They are `flock`s, which the system releases however their holder dies.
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
        """Yields whether it was taken, which is always so with `wait`."""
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
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder.resolve() if folder else home_folder()
        self.kafka = self.folder / "kafka"
        self.port_file = self.folder / "port"
        self.pid_file = self.folder / "keeper.pid"
        self.control = Lock(self.folder / "control.lock")
        """Held by whoever is starting, joining, leaving or stopping the broker."""
        self.users = Lock(self.folder / "users.lock")
        """Shared by every command that uses the broker."""
        self.keeper = Lock(self.folder / "keeper.lock")
        """Held by the keeper for as long as it lives."""

    @property
    def port(self) -> int:
        """The one last used, or 0."""
        try:
            return int(self.port_file.read_text())
        except (OSError, ValueError):
            return 0
