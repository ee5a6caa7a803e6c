"""The folder for what commands keep on this machine."""

import os
from pathlib import Path


def home_folder() -> Path:
    return Path(os.environ.get("AGENTS_STREAM_HOME") or ".agents-stream").resolve()
