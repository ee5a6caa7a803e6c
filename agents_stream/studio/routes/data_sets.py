"""The routes that list, read, create and save data sets."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from agents_stream.core.data import Data
from agents_stream.evaluation.capture import case_of, node_of
from agents_stream.evaluation.case_files import add_cases
from agents_stream.evaluation.recording import Recording
from agents_stream.runtime.kafka.worker.worker import check_nodes
from agents_stream.studio.bodies import Body
from agents_stream.studio.data_sets import CasePage, DataSets, DataSetView
from agents_stream.studio.routes.common import Edit, FileContentResponse, TheStudio, ValidFlow

router = APIRouter(
    prefix="/data-sets", tags=["Evaluate"], default_response_class=FileContentResponse
)


class NewDataSet(Body):
    name: str
    """A path that is relative to the flow's folder and ends in `.yaml`."""
    node: str | None = None
    """The node that the data set evaluates alone. By default it evaluates the whole flow."""


class RunChoice(Body):
    run_id: str


class AddedCase(Data):
    added: bool
    """False if the data set had this run already."""
    altered: list[str]
    """The parts of the run that its traces had masked or shortened."""


@router.get("")
def list_data_sets(flow: ValidFlow) -> list[str]:
    """List the data sets in the flow's folder, and up to two levels below it."""
    return DataSets(flow).names()


@router.post("", status_code=201)
def create_data_set(new: NewDataSet, flow: ValidFlow) -> DataSetView:
    """Create an empty YAML data set."""
    check_nodes(flow, [new.node] if new.node else [])
    DataSets(flow).create(new.name, new.node)
    return DataSets(flow).view(new.name)


@router.get("/{name:path}/cases")
def list_cases(
    name: str,
    flow: ValidFlow,
    text: str = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> CasePage:
    """Return a page of a data set's cases. With `text`, only those with a value that holds it."""
    return DataSets(flow).cases(name, text, offset, limit)


@router.get("/{name:path}")
def read_data_set(name: str, flow: ValidFlow) -> DataSetView:
    """Return a data set's cases, evaluators and simulations, and any problems with them."""
    return DataSets(flow).view(name)


@router.put("/{name:path}")
def save_data_set(name: str, edit: Edit, flow: ValidFlow) -> DataSetView:
    """Save a YAML data set. As with the flow, only what differs is rewritten."""
    DataSets(flow).save(name, edit.revision, edit.content)
    return DataSets(flow).view(name)


@router.post("/{name:path}/cases")
async def add_run(name: str, run: RunChoice, studio: TheStudio, flow: ValidFlow) -> AddedCase:
    """Add a run as a case, with its output expected and its tools simulated."""
    path = DataSets(flow).path_of(name, may_be_new=True)
    node = await asyncio.to_thread(node_of, path, flow)
    check_nodes(flow, [node] if node else [])
    recording = Recording(await studio.history(run.run_id))
    adding = add_cases(path, [case_of(run.run_id, recording, flow, node)], flow)
    return AddedCase(added=bool(await asyncio.to_thread(list, adding)), altered=recording.altered())
