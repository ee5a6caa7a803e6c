"""Adds to `check` what a save would do: to the runs that are open, and to credentials."""

import asyncio
import time
from collections.abc import Hashable
from functools import lru_cache, reduce
from operator import getitem

from agents_stream.core.errors import BrokerError, Problem, SetupError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.flow.credential_check import WRITTEN
from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.stranding import OpenRuns, may_strand, pinned_versions
from agents_stream.studio.studio import Studio
from agents_stream.studio.workspace import CheckResult, Finding

KAFKA_SECONDS = 10
REUSED_SECONDS = 30


class DraftCheck(CheckResult):
    before_saving: list[Finding]
    """Those of `problems` that a save itself would cause, and that no later edit undoes."""


async def check_draft(studio: Studio, revision: str, content: Json, *, fresh: bool) -> DraftCheck:
    if fresh:
        _read_open_runs.cache_clear()
    workspace = studio.workspace
    flow, result = await asyncio.to_thread(workspace.load_draft, revision, content)
    stranded = []
    # Workers take no version that has errors.
    if flow and (not workspace.flow or may_strand(workspace.flow, flow)):
        stranded = [Finding.of(each, workspace.path) for each in await _stranded(studio, flow)]
    pasted = [each for each in result.problems if _is_pasted(each, content, workspace.view.content)]
    return DraftCheck(
        **vars(result) | {"problems": stranded + result.problems}, before_saving=stranded + pasted
    )


async def _stranded(studio: Studio, flow: Flow) -> list[Problem]:
    period = time.monotonic() // REUSED_SECONDS
    reading = _read_open_runs(studio.cluster, studio.name, (period, *flow.nodes))
    try:
        async with asyncio.timeout(KAFKA_SECONDS):
            runs = await asyncio.shield(reading)
    except (BrokerError, SetupError, TimeoutError) as error:
        cause = str(error) or f"Kafka gave no answer in {KAFKA_SECONDS} s."
        return [flow.warning_at((), f"this edit may fail open runs, which can't be read. {cause}")]
    return await asyncio.to_thread(runs.warnings, flow, studio.workspace.flow)


@lru_cache(maxsize=1)
def _read_open_runs(cluster: Cluster, flow: str, _occasion: Hashable) -> asyncio.Task[OpenRuns]:
    """Each pause in typing asks, so a reading serves for a while, or until the nodes change."""

    async def read() -> OpenRuns:
        return await OpenRuns.read(cluster, flow, await pinned_versions(cluster, flow))

    return asyncio.create_task(read())


def _is_pasted(finding: Finding, content: Json, saved: Json) -> bool:
    """Whether it is of a credential that the file does not have yet."""
    if not (finding.path and finding.message.startswith(WRITTEN)):
        return False
    value = _at(content, finding.path)
    return value != _at(saved, finding.path) and "[secret " not in as_text(value)


def _at(content: Json, path: list[str | int]) -> Json:
    try:
        return reduce(getitem, path, content)
    except (LookupError, TypeError):
        return None
