"""Tells a model's folder from its name on the hub."""

from pathlib import Path

from agents_stream.core.errors import SetupError


def locate(model: str, folder: Path) -> str:
    """Returns the absolute path if `model` names a folder, or else the hub name unchanged.

    Raises SetupError if it looks like a path and there is no such folder.
    """
    path = folder / Path(model).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        raise SetupError(
            f"The model folder {path} does not exist. "
            "Give a folder, or a name on the Hugging Face hub such as owner/model."
        )
    return model
