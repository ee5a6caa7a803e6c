"""Runs the last release itself, with today's dependencies.

The archive is `git archive` of its package, without the studio and the detectors' weights.
"""

import sys
import tarfile
from pathlib import Path

RELEASE = "0086bec"
ARCHIVE = Path(__file__).parents[1] / "formats" / "releases" / f"{RELEASE}.tar.xz"


def release_command(folder):
    """Unpacks it below `folder`, and returns what stands for `agents-stream` in a command."""
    if not (source := folder / RELEASE).exists():
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(source, filter="data")
    return ("env", f"PYTHONPATH={source}", sys.executable, "-m", "agents_stream")
