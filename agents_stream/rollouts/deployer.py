"""Makes a change take effect: stores its version, has workers load it, and signs it."""

import asyncio
import time
from collections.abc import Callable, Set
from dataclasses import dataclass, field

from agents_stream.core import clock
from agents_stream.core.data import Data
from agents_stream.core.errors import DeployError
from agents_stream.core.wording import plural
from agents_stream.flow.bundle import Bundle, Manifest, pack_flow
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import DECISIONS, START
from agents_stream.flow.monitoring import choices_of
from agents_stream.flow.version import input_hashes
from agents_stream.rollouts import changes
from agents_stream.rollouts.bundles import missing_records
from agents_stream.rollouts.open_runs import open_runs
from agents_stream.runtime.deployments import (
    KEY_VARIABLE,
    OLD_KEY_VARIABLE,
    DeployLog,
    Deployment,
    Proposal,
    StoredVersion,
    WorkerReport,
    deploy_keys,
    id_of,
    signed,
)
from agents_stream.runtime.kafka import groups
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.deploy_log import FOLLOWER, DeployLogReader, followers
from agents_stream.runtime.kafka.provisioning import create_missing, provision
from agents_stream.runtime.kafka.records import SERVED, Served
from agents_stream.runtime.kafka.retention import set_retention
from agents_stream.runtime.kafka.runtime import publish_each
from agents_stream.runtime.topics import Topics, plan_rollout_topics, with_retention

SHORT_KEY = 16
_LOOK_SECONDS = 0.2


class Change(Data):
    """A deployment that has taken effect."""

    deployment: Deployment
    workers: int
    """How many workers have confirmed it. With none running, it waits for the first."""
    notes: list[str]
    """What its maker should know."""
    variables: list[str] = []
    """The names of those whose values the version stores."""
    credentials: list[str] = []
    """The names of those that workers fill in."""


@dataclass
class Deployer:
    """Makes one change. Raises DeployError, and changes nothing, unless its message says so."""

    cluster: Cluster
    flow: str
    timeout: float
    """How long workers get to answer."""
    _notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._keys = deploy_keys()
        self._reader = DeployLogReader(self.cluster, self.flow, self._keys)

    async def deploy(
        self, flow: Flow, change: Callable[[DeployLog, StoredVersion], Deployment]
    ) -> Change:
        keys = dict(zip((KEY_VARIABLE, OLD_KEY_VARIABLE), self._keys, strict=False))
        stored = _describe(flow, bundle := pack_flow(flow, keys))
        deployment = change(await self._reader.catch_up(), stored)
        await self._check_deploy_key()
        await self._check_key_change(stored)
        self._note_if_known(stored)
        await self._check_other_workers(flow)
        for member in flow.family():
            await provision(self.cluster, member)
        plans = with_retention(plan_rollout_topics(self.flow), self.flow, flow.settings.retention)
        await create_missing(self.cluster, plans)
        await publish_each(self.cluster, *await missing_records(self.cluster, self.flow, bundle))
        reports = await self._propose(deployment, stored)
        if deployment.action != "shadow":
            _check_nodes_served(flow, reports)
        self._note_what_is_not_stored(bundle.manifest)
        made = await self._commit(deployment, {report.worker for report in reports})
        manifest = bundle.manifest
        made.notes += await self._set_retention(flow) if deployment.action == "deploy" else []
        return made.replace(variables=[*manifest.variables], credentials=[*manifest.credentials])

    async def roll_back(self) -> Change:
        deployment = changes.to_rollback(log := await self._reader.catch_up())
        await self._check_deploy_key()
        if deployment.current != (head := changes.head_of(log)).current:
            if head.reason:
                self._notes.append(
                    f"The rule had already ended the canary {head.version}, so this has gone back "
                    f"from {head.current}. If that was not meant, deploy that version again."
                )
            await self._check_key_change(log.versions[deployment.current])
            await self._propose(deployment, log.versions[deployment.current])
        return await self._commit(deployment)

    async def retire(self, version: str) -> Change:
        deployment = changes.to_retire(await self._reader.catch_up(), version)
        runs = (await open_runs(self.cluster, self.flow))[deployment.version]
        self._notes.append(
            f"It had {plural(runs, 'open run')}. `dead list` will show any that can't go on. No "
            "rollback or retry can name it now, until it is deployed again."
        )
        return await self._commit(deployment)

    async def _set_retention(self, flow: Flow) -> list[str]:
        notes = []
        for member in flow.family():
            report = await set_retention(self.cluster, member)
            notes += [f"Set {change}." for change in report.changes]
            notes += report.failures + report.delays
        return notes

    def _note_if_known(self, stored: StoredVersion) -> None:
        log = self._reader.log
        if log.head and (known := log.versions.get(stored.version)):
            if known.digest != stored.digest:
                self._notes.append(
                    f"Version {stored.version} was deployed before, from a file that differs only "
                    "in what no version covers, such as a credential's variable. This replaces "
                    "that, for its open runs too, and no rollback returns to it."
                )
            elif log.head.serving == [stored.version]:
                self._notes.append(f"Version {stored.version} was the current one already.")

    async def _check_deploy_key(self) -> None:
        """Running workers would say whether the key is theirs. Without any, the log must."""
        if self._reader.log.has_newer_unverified and not await followers(self.cluster, self.flow):
            raise DeployError(
                f"The latest deployment of '{self.flow}' is signed with another {KEY_VARIABLE}. "
                "Use the one that its workers have. If that is this one, first start a worker with "
                "--follow."
            )

    async def _check_key_change(self, stored: StoredVersion) -> None:
        log, key = self._reader.log, "conversation.key"
        old = log.versions[log.head.current].input.get(key) if log.head else None
        is_changed = old and stored.input.get(key) not in (old, None)
        if is_changed and (runs := (await open_runs(self.cluster, self.flow)).total()):
            raise DeployError(
                f"Version {stored.version} has another `{key}`, so a conversation could have two "
                f"runs at once. First let its {plural(runs, 'open run')} finish."
            )

    async def _check_other_workers(self, flow: Flow) -> None:
        async def count(name: str) -> int:
            members = await groups.members(self.cluster, name)
            return sum(member.client_id != FOLLOWER + self.flow for member in members)

        if stopping := 0 if self._reader.log.head else await count(flow.name):
            self._notes.append(f"{plural(stopping, 'worker')} without --follow will now stop.")
        for child in flow.family()[1:]:
            if await count(child.name) > stopping:
                raise DeployError(
                    f"Other workers serve '{child.name}', which this flow calls, so its runs could "
                    f"leave their version. Stop them, or give {child.path} a `name` of its own."
                )

    async def _propose(self, deployment: Deployment, stored: StoredVersion) -> list[WorkerReport]:
        """Return once every running worker has loaded the version."""
        if not await followers(self.cluster, self.flow):
            return []
        proposal = Proposal(
            flow=self.flow,
            follows=deployment.follows,
            at=clock.now(),
            stored=stored,
            probes_models=deployment.action != "rollback" and deployment.sequence > 1,
        )
        await publish_each(self.cluster, record := signed(proposal, self._keys[0]))
        asked, head = id_of(record.value), self._reader.log.head
        is_live = head and stored.version in head.serving
        refusal = (
            "Nothing has changed." if is_live else f"Version {stored.version} takes no traffic."
        )

        def has_answered(report: WorkerReport) -> bool:
            if why := report.answers.get(asked):
                raise DeployError(f"{refusal} {_named(report)} refuses it: {why}")
            if self._reader.log.head_id != deployment.follows:
                raise _overtaken()
            return asked in report.answers

        return await self._wait_for_workers(has_answered, f"{refusal} It is not yet loaded by")

    async def _commit(self, deployment: Deployment, loaded_by: Set[str] = frozenset()) -> Change:
        record = signed(deployment.replace(at=clock.now()), self._keys[0])
        await publish_each(self.cluster, record)
        log, made = await self._reader.catch_up(), id_of(record.value)
        if made not in log.accepted:
            raise _overtaken()
        if deployment.action == "deploy":  # workers without --follow watch this topic
            served = Served(version=deployment.current)
            await self.cluster.publish(Topics(self.flow).meta, SERVED, served)

        def has_applied(report: WorkerReport) -> bool:
            if report.applied == made or (made != log.head_id and report.applied == log.head_id):
                return True
            if why := report.answers.get(made):
                raise DeployError(f"The change is stored, but {_named(report)} refuses it: {why}")
            return False

        late = "The change is stored and stands, but is not yet confirmed by"
        reports = await self._wait_for_workers(has_applied, late)
        if loaded_by and not reports:
            raise DeployError(
                "The change is stored and stands, but every worker has stopped since it loaded the "
                "version. See their logs. If the version is the cause, `rollback`, and start them."
            )
        for report in reports:
            problems = [(v, report.problems[v]) for v in deployment.serving if v in report.problems]
            self._notes += [f"{_named(report)} can't load {v}: {why}" for v, why in problems]
        if len(self._keys[0]) < SHORT_KEY:
            self._notes.append(
                f"{KEY_VARIABLE} is short enough to be guessed. Use 32 random bytes."
            )
        stands = log.history[deployment.sequence - 1]
        return Change(deployment=stands, workers=len(reports), notes=self._notes)

    async def _wait_for_workers(
        self, is_done: Callable[[WorkerReport], bool], late: str
    ) -> list[WorkerReport]:
        deadline = time.monotonic() + self.timeout
        while True:
            workers, log = await followers(self.cluster, self.flow), await self._reader.catch_up()
            reports = [log.reports[each] for each in workers if each in log.reports]
            if not (waiting := workers - {each.worker for each in reports if is_done(each)}):
                return reports
            if time.monotonic() > deadline:
                raise DeployError(
                    f"{late} {plural(len(waiting), 'worker')}, after {self.timeout:g} s: "
                    f"{', '.join(sorted(waiting))}. See their logs, or raise --timeout."
                )
            await asyncio.sleep(_LOOK_SECONDS)

    def _note_what_is_not_stored(self, manifest: Manifest) -> None:
        if names := ", ".join(manifest.local_files):
            self._notes.append(f"Not stored, so each worker needs the same on its disk: {names}.")
        if names := ", ".join(manifest.open_ended):
            self._notes.append(
                f"Code that these load by its path is not stored, and comes from each worker's "
                f"folder as it is then: {names}."
            )
        if names := ", ".join(manifest.installed):
            self._notes.append(
                f"Outside the flow's folder, so workers use what they have imported: {names}."
            )


def _describe(flow: Flow, bundle: Bundle) -> StoredVersion:
    assert flow.document
    return StoredVersion(
        version=flow.version,
        digest=bundle.digest,
        flows=bundle.manifest.versions,
        input=input_hashes(flow.document),
        labels={node: list(each) for node, each in choices_of(flow.document.root).items() if each},
    )


def _check_nodes_served(flow: Flow, reports: list[WorkerReport]) -> None:
    if not reports or any(report.nodes is None for report in reports):
        return
    if flow.children:
        raise DeployError(
            f"Version {flow.version} takes no traffic. It calls other flows, which workers with "
            "--node don't serve. Start one with --follow and no --node."
        )
    served = {node for report in reports for node in report.nodes or ()}
    needed = [START, *flow.nodes, *[DECISIONS] * flow.may_escalate]
    if missing := [node for node in needed if node not in served]:
        raise DeployError(
            f"Version {flow.version} takes no traffic. No worker serves its node '{missing[0]}'. "
            f"Start one with --follow --node {missing[0]}."
        )


def _named(report: WorkerReport) -> str:
    return f"Worker {report.worker} on {report.host}"


def _overtaken() -> DeployError:
    return DeployError("Another change was made first. See `versions`, and then repeat this one.")
