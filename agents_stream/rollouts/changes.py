"""Works out the deployment that a deploy, a rollback or a retirement amounts to, or refuses it."""

from typing import Any

from agents_stream.core import clock
from agents_stream.core.errors import DeployError
from agents_stream.core.settings import operator_name
from agents_stream.core.wording import clip
from agents_stream.runtime.deployments import (
    KEY_VARIABLE,
    Canary,
    DeployLog,
    Deployment,
    RollbackRule,
    Shadow,
    StoredVersion,
)

REMEMBERED_VERSIONS = 20


def to_deploy(log: DeployLog, stored: StoredVersion) -> Deployment:
    """Give a version all new runs. That ends a canary, and a shadow that it leaves pointless."""
    version, head = stored.version, log.head
    if head is None:
        return Deployment(
            **_next(log), action="deploy", version=version, current=version, stored=stored
        )
    earlier = [each for each in (head.current, *head.earlier) if each != version]
    shadow = head.shadow
    if shadow and (shadow.version == version or log.versions[shadow.version].input != stored.input):
        shadow = None
    changes = {"current": version, "earlier": earlier[:REMEMBERED_VERSIONS], "shadow": shadow}
    return _after(log, "deploy", version, stored=stored, canary=None, **changes)


def to_canary(
    log: DeployLog, stored: StoredVersion, share: float, rule: RollbackRule | None
) -> Deployment:
    """A new share for the same canary keeps its start, and its rule unless one is given."""
    head = _beside_current(log, stored, "--share")
    canary = Canary(version=stored.version, share=share, since=clock.now(), rule=rule)
    if head.canary and head.canary.version == stored.version:
        canary = head.canary.replace(share=share, rule=rule or head.canary.rule)
    shadow = None if head.shadow and head.shadow.version == stored.version else head.shadow
    return _after(log, "canary", stored.version, stored=stored, canary=canary, shadow=shadow)


def to_shadow(
    log: DeployLog, stored: StoredVersion, max_runs: int, budget: float | None
) -> Deployment:
    if stored.version in _beside_current(log, stored, "--shadow").serving:
        raise DeployError(f"Version {stored.version} is the canary. `rollback` ends that first.")
    shadow = Shadow(version=stored.version, since=clock.now(), max_runs=max_runs, budget=budget)
    return _after(log, "shadow", stored.version, stored=stored, shadow=shadow)


def to_rollback(log: DeployLog) -> Deployment:
    head = head_of(log)
    if trial := head.canary or head.shadow:
        return _after(log, "rollback", trial.version, canary=None, shadow=None)
    if not head.earlier:
        raise DeployError(
            f"'{log.flow}' has no canary, no shadow, and no version before {head.current} to "
            "return to. Nothing has changed."
        )
    return _after(log, "rollback", head.current, current=head.earlier[0], earlier=head.earlier[1:])


def to_end_canary(log: DeployLog, canary: Canary, reason: str) -> Deployment:
    return _after(log, "rollback", canary.version, canary=None, reason=reason, by="the rule")


def to_retire(log: DeployLog, name: str) -> Deployment:
    head, version = head_of(log), find_version(log, name)
    if version in (*head.serving, head.shadow and head.shadow.version):
        raise DeployError(f"Version {version} is live. Roll it back or deploy another first.")
    earlier = [each for each in head.earlier if each != version]
    return _after(log, "retire", version, earlier=earlier)


def head_of(log: DeployLog) -> Deployment:
    """Raises DeployError if the flow has no deployment that the log's keys have signed."""
    if log.head:
        return log.head
    if log.unverified:
        raise DeployError(
            f"The deployments of '{log.flow}' are signed with another {KEY_VARIABLE}. Use the one "
            "that its workers have."
        )
    raise DeployError(
        f"'{log.flow}' has never been deployed. Begin with `agents-stream deploy FILE`."
    )


def find_version(log: DeployLog, name: str) -> str:
    """Return the deployed version that starts with `name`. Raises DeployError."""
    head_of(log)
    known = [version for version in log.versions if version not in log.retired]
    found = [version for version in known if len(name) >= 4 and version.startswith(name.lower())]
    if len(found) != 1:
        raise DeployError(
            f"'{clip(name, 40)}' names no deployed version of '{log.flow}', or a retired one. Use "
            f"one of: {', '.join(reversed(known[-10:]))}."
        )
    return found[0]


def _beside_current(log: DeployLog, stored: StoredVersion, option: str) -> Deployment:
    if log.head is None and not log.unverified:
        raise DeployError(
            f"'{log.flow}' has never been deployed, so {option} has nothing to compare with. First "
            "deploy the file that workers serve today."
        )
    head = head_of(log)
    if stored.version == head.current:
        raise DeployError(
            f"Version {stored.version} takes all new runs already. Edit the flow, or leave out "
            f"{option}. A change of credentials alone makes no new version."
        )
    ours, theirs = stored.input, log.versions[head.current].input
    if keys := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
        raise DeployError(
            f"Version {stored.version} differs from {head.current} in `{'`, `'.join(keys)}`. "
            f"Versions that are live together must agree on that. Deploy that change by itself, "
            f"without {option}."
        )
    return head


def _after(log: DeployLog, action: str, version: str, **changes: Any) -> Deployment:
    unchanged = {"stored": None, "reason": None}
    return head_of(log).replace(**_next(log) | unchanged | changes, action=action, version=version)


def _next(log: DeployLog) -> dict[str, Any]:
    return {
        "flow": log.flow,
        "sequence": log.head.sequence + 1 if log.head else 1,
        "follows": log.head_id,
        "at": clock.now(),
        "by": operator_name(),
    }
