"""Keeps versions' files on `<flow>.versions`, each part once, under its SHA-256."""

from collections.abc import Collection
from contextlib import suppress

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import encode
from agents_stream.engine.packing import Blob, load
from agents_stream.flow.bundle import Bundle, Manifest, digest_of
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.topics import Topics


async def missing_records(cluster: Cluster, flow: str, bundle: Bundle) -> list[Outgoing]:
    """Return the records that the topic needs to hold all of the bundle."""
    parts = {**bundle.parts, bundle.digest: encode(bundle.manifest)}
    stored = await _read_parts(cluster, flow, parts)
    return [
        Outgoing(Topics(flow).versions, digest.encode(), encode(Blob.of(content)))
        for digest, content in parts.items()
        if digest not in stored
    ]


async def read_bundle(cluster: Cluster, flow: str, digest: str) -> Bundle:
    """Raises SetupError unless all of it is there, unaltered."""
    if found := await _read_parts(cluster, flow, [digest]):
        try:
            manifest = load(found[digest], Manifest)
        except ValueError:
            raise SetupError("A newer release has stored it. Upgrade this worker.") from None
        wanted = {part for file in manifest.files.values() for part in file.parts}
        if len(parts := await _read_parts(cluster, flow, wanted)) == len(wanted):
            return Bundle(manifest, parts)
    raise SetupError(
        f"Its files on {Topics(flow).versions} are missing or have been altered. Deploy it again."
    )


async def _read_parts(cluster: Cluster, flow: str, digests: Collection[str]) -> dict[str, bytes]:
    keys, parts = {digest.encode() for digest in digests}, {}
    for key, values in (await reading.read_keys(cluster, Topics(flow).versions, keys)).items():
        for value in values:
            with suppress(ValueError):
                if digest_of(content := load(value, Blob).open()) == key.decode():
                    parts[key.decode()] = content
    return parts
