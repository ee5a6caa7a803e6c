"""Settings that apply to the whole process."""

import getpass
import os
import socket
from contextlib import suppress
from pathlib import Path

field_descriptions = True
"""Whether components use their fields' docstrings as descriptions, for schemas and forms.

pydantic reads the source to find them, which takes a third of a command's start-up time. So a
command that shows no descriptions turns this off, before it imports any component.
"""


def home_folder() -> Path:
    """Return the folder in which commands keep their data on this machine."""
    return Path(os.environ.get("AGENTS_STREAM_HOME") or ".agents-stream").resolve()


def store_path(flow: str) -> Path:
    """Return the path of the monitor's run store for a flow."""
    return home_folder() / "monitor" / f"{flow}.sqlite"


def operator_name() -> str:
    """Who is giving a command, for the record: `user@host`."""
    user = "someone"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return f"{user}@{socket.gethostname()}"
