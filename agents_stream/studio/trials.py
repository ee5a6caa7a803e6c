"""Loads the flow with edits that are not saved, so that they can be evaluated."""

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.secrets import HIDDEN
from agents_stream.core.wording import suggest
from agents_stream.evaluation.history import Evaluation
from agents_stream.evaluation.snapshots import Change, with_changes
from agents_stream.flow.flow import Flow
from agents_stream.nodes.agent import AgentNode
from agents_stream.studio.bodies import Body
from agents_stream.studio.workspace import Workspace


class TrialPrompt(Body):
    """An agent's prompts. One that is left out stays as it is saved."""

    node: str
    prompt: str | None = None
    system: str | None = None
    """An empty one removes it."""


def with_prompt(workspace: Workspace, saved: Flow, trial: TrialPrompt) -> Flow:
    agents = [name for name, node in saved.nodes.items() if isinstance(node, AgentNode)]
    if trial.node not in agents:
        raise AgentsStreamError(f"'{trial.node}' has no prompt. {suggest(trial.node, agents)}")
    keys = list(map(str, saved.graph.vertices[trial.node].path))
    given = trial.model_dump(exclude={"node"}, exclude_none=True)
    changes = [
        Change(path=[*keys, key], kind="changed" if text else "removed", after=text)
        for key, text in given.items()
    ]
    return _changed(workspace, changes)


def with_draft(workspace: Workspace, revision: str, content: Json) -> Flow:
    flow, found = workspace.load_draft(revision, content)
    if not flow:
        first = next(each for each in found.problems if not each.warning)
        place = ".".join(map(str, first.path)) or first.file
        raise AgentsStreamError(f"That can't be tried. {place}: {first.message}")
    return flow


def as_evaluated(workspace: Workspace, saved: Flow, earlier: Evaluation) -> Flow:
    """The flow of an earlier trial, if it edited the one that is saved now. Otherwise that one."""
    if not earlier.trial or earlier.trial.saved_version != saved.version:
        return saved
    if any(HIDDEN in as_text(change.after) for change in earlier.trial.changes):
        raise AgentsStreamError(
            "The trial's edits hold a credential, which was not stored. Try them again."
        )
    return _changed(workspace, earlier.trial.changes)


def _changed(workspace: Workspace, changes: list[Change]) -> Flow:
    view = workspace.view
    return with_draft(workspace, view.revision, with_changes(view.content, changes))
