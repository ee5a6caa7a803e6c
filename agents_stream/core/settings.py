"""Settings of the whole process."""

import os
from pathlib import Path

field_descriptions = True
"""Whether declarations take their fields' docstrings as descriptions, for schemas and forms.

pydantic reads the source to find them, which is a third of a command's start. So a command that
shows none turns this off, before it imports any declaration.
"""


def home_folder() -> Path:
    """The folder for what commands keep on this machine."""
    return Path(os.environ.get("AGENTS_STREAM_HOME") or ".agents-stream").resolve()
