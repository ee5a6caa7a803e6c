"""Stable hashes: IDs that are derived from JSON values, and fingerprints of files and folders."""

import time
from functools import lru_cache
from hashlib import blake2b, file_digest, sha256
from pathlib import Path

from agents_stream.core.jsonio import Json, encode


def stable_id(*parts: Json) -> str:
    """Hash JSON values to 32 hex digits, so that a run ID is a valid OpenTelemetry trace ID too."""
    return blake2b(encode(parts), digest_size=16).hexdigest()


MISSING = "missing"
# Large files of model weights are only sampled. Reading gigabytes would slow every command,
# and training changes weights throughout the file.
_WEIGHTS = (".onnx", ".onnx_data", ".safetensors", ".gguf", ".bin", ".pt", ".pth")
_SAMPLES = 256
_SAMPLE_BYTES = 16 * 1024
# File times are coarse, so a newer file could change again unnoticed. Its hash is not cached.
_FRESH_SECONDS = 2


def fingerprint(path: Path) -> str:
    """Hash the content of a file or a folder, or return MISSING if it can't be read.

    The hash doesn't depend on where it is. A folder's hidden files are left out.
    """
    try:
        if path.is_dir():
            names = sorted(each.relative_to(path) for each in path.rglob("*") if each.is_file())
            shown = [name for name in names if not any(part[0] == "." for part in name.parts)]
            return stable_id([(ascii(str(name)), fingerprint(path / name)) for name in shown])
        if not path.is_file():
            return MISSING
        stat = path.stat()
        if time.time() - stat.st_ctime < _FRESH_SECONDS:
            return _hash(path, stat.st_size)
        return _cached_hash(path, stat.st_size, stat.st_ino, stat.st_ctime_ns)
    except (OSError, ValueError):
        return MISSING


@lru_cache(maxsize=65_536)
def _cached_hash(path: Path, size: int, _inode: int, _changed_at: int) -> str:
    return _hash(path, size)


def _hash(path: Path, size: int) -> str:
    with path.open("rb") as file:
        if path.suffix not in _WEIGHTS or size <= _SAMPLES * _SAMPLE_BYTES:
            return file_digest(file, sha256).hexdigest()
        digest = sha256(str(size).encode())
        for index in range(_SAMPLES):
            file.seek((size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
        return digest.hexdigest()
