"""The `files` section of a flow file."""

import re
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from agents_stream.core.component import Component, as_list
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import secrets
from agents_stream.files.roots import check_root, protocol_of

# Storage options that hold no secret. Any other might be a credential, whatever its name.
_NO_SECRET = re.compile(
    r"(?:^|_)(?:ur[il]|endpoint|host|region|location|project|name|style|version|class|type)$"
)

Folder: TypeAlias = Annotated[str, AfterValidator(check_root)]


class FileAccess(Component):
    """Which files the flow's tools may read and write."""

    roots: Annotated[list[Folder], BeforeValidator(as_list)] = []
    """The only places that files are read from: folders, or URIs such as `s3://bucket/inbox`.

    A relative path starts at the flow's folder.
    """
    output: Folder | None = None
    """Where `batch_transform` keeps its progress and results. All workers must share it."""
    max_size: Annotated[ByteSize, Field(gt=0, validate_default=True)] = "50MB"  # type: ignore[assignment]
    """The size of the largest file that may be read, such as `500KB` or `1GB`."""
    storage: dict[str, dict[str, Json]] = Field({}, repr=False)
    """fsspec's storage options, by protocol: `{s3: {key: "${S3_KEY}", secret: "${S3_SECRET}"}}`."""

    @model_validator(mode="after")
    def _options_are_used(self) -> Self:
        _note_secrets("", self.storage)
        used = {protocol_of(folder) for folder in (*self.roots, self.output or "")}
        for protocol in self.storage:
            if protocol not in used:
                raise ValueError(
                    f"`storage` has options for '{protocol}', and neither a root nor `output` "
                    f"starts with {protocol}://. Mend the name, or remove them"
                )
        return self


def may_be_secret(option: str) -> bool:
    """Returns whether a storage option of this name might hold a credential."""
    return not _NO_SECRET.search(option.lower())


def _note_secrets(name: str, value: Json) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _note_secrets(str(key), item)
    elif isinstance(value, str) and may_be_secret(name):
        secrets.add(value)
        secrets.add_named(name, value)
