"""A worker's answers to proposals: whether it can load a version, and reach its new models."""

import asyncio
from collections.abc import Callable

from agents_stream.core import clock
from agents_stream.core.errors import Fault, ModelError, SetupError
from agents_stream.models.model import PROBE, Model
from agents_stream.models.pool import Models
from agents_stream.rollouts.loaded import LoadedVersions
from agents_stream.rollouts.releases import Release, explain
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.deployments import DeployLog, Proposal

OPEN_SECONDS = 30 * 60
PROBE_SECONDS = 10
# Runs would wait for ever on these, since a version's settings can't be mended.
_LASTING = (Fault.CREDENTIALS, Fault.NOT_FOUND, Fault.UNREACHABLE)


class Proposals:
    def __init__(
        self, deploys: DeployLog, loaded: LoadedVersions, on_answer: Callable[[], None]
    ) -> None:
        self._deploys = deploys
        self._loaded = loaded
        self._on_answer = on_answer
        self._tasks: dict[str, asyncio.Task[str | None]] = {}

    @property
    def answers(self) -> dict[str, str | None]:
        """By proposal, why its version can't be served, or None if it can."""
        return {name: task.result() for name, task in self._tasks.items() if task.done()}

    def answer(self) -> None:
        """Begin on new proposals, and keep the versions of those that may yet be deployed."""
        deploys = self._deploys
        refused = {n for each in deploys.reports.values() for n, why in each.answers.items() if why}
        open_ones = {
            name: each
            for name, each in deploys.proposals.items()
            if (clock.now() - each.at).total_seconds() < OPEN_SECONDS
        }
        for name in self._tasks.keys() - open_ones.keys():
            self._tasks.pop(name).cancel()
        for name in open_ones.keys() - refused:
            if name not in self._tasks:
                self._tasks[name] = asyncio.create_task(self._try(open_ones[name]))
                self._tasks[name].add_done_callback(lambda _: self._on_answer())
            self._loaded.want(open_ones[name].stored)

    async def aclose(self) -> None:
        await cancel_and_wait(self._tasks.values())

    async def _try(self, proposal: Proposal) -> str | None:
        release = self._loaded.want(proposal.stored)
        release.try_again()  # its index may have been built since
        while not (release.flows or release.problem):
            await asyncio.sleep(0.05)
            release = self._loaded.want(proposal.stored)
        if release.problem or not proposal.probes_models:
            return release.problem
        known = {model.settings.identity for model in _models_of(self._loaded.current)}
        new = {
            m.settings.identity: m for m in _models_of(release) if m.settings.provider != "local"
        }
        problems = await asyncio.gather(*(_probe(new[each]) for each in new.keys() - known))
        return next(filter(None, problems), None)


def _models_of(release: Release | None) -> list[Model]:
    versions = release.flows.values() if release else ()
    # An index's embeddings are among them, and take no prompt.
    return [
        model
        for each in versions
        for name, model in each.resources[Models].items()
        if name in each.flow.settings.models
    ]


async def _probe(model: Model) -> str | None:
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            await model.provider.complete(PROBE)
    except ModelError as error:
        return explain(SetupError(model.explain(error))) if error.fault in _LASTING else None
    except TimeoutError:
        pass  # it is slow or has an outage, and neither is the version's fault
    except Exception as error:
        return explain(error)
    return None
