"""Where indexes are kept, and what they may be called."""

import os
import re
from pathlib import Path

from agents_stream.core.errors import SetupError
from agents_stream.core.settings import home_folder
from agents_stream.core.wording import closest

FOLDER_VARIABLE = "AGENTS_STREAM_INDEXES"
SUFFIX = ".index"


def indexes_folder() -> Path:
    named = os.environ.get(FOLDER_VARIABLE)
    return Path(named).expanduser().resolve() if named else home_folder() / "indexes"


def check_index_name(name: str) -> str:
    """Returns `name`, or raises ValueError if it can't be part of a file's and a tool's name."""
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,56}", name, re.ASCII):
        raise ValueError(
            f"'{name}' is not an index name. Use up to 57 letters, digits, _ or -, "
            "as in help_centre"
        )
    return name


def index_path(name: str) -> Path:
    return indexes_folder() / f"{check_index_name(name)}{SUFFIX}"


def index_paths() -> list[Path]:
    return sorted(indexes_folder().glob(f"*{SUFFIX}"))


def model_name(index: str) -> str:
    """Returns the name that the index's embeddings provider has among a flow's models."""
    return f"index {index}"


def build_command(path: Path) -> str:
    return f"`agents-stream index build DIR --name {path.stem}`"


def missing(path: Path) -> SetupError:
    """Returns the error for an index that doesn't exist, with a similar name if there is one."""
    near = closest(path.stem, [other.stem for other in index_paths()])
    hint = f" Did you mean '{near}'?" if near else ""
    return SetupError(
        f"There is no index '{path.stem}' in {path.parent}.{hint} Build it with "
        f"{build_command(path)}, or set {FOLDER_VARIABLE} to the folder that holds it."
    )
