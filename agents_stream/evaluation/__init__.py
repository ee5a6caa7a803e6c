"""Debug and evaluate a node or a flow in this process, on the local runtime."""

from agents_stream.evaluation.comparison import Comparison, compare
from agents_stream.evaluation.dataset import DataSet, load_data_set
from agents_stream.evaluation.debugger import Debugger
from agents_stream.evaluation.evaluators.types import score
from agents_stream.evaluation.history import Evaluation, History
from agents_stream.evaluation.local_flow import open_local_flow
from agents_stream.evaluation.runner import evaluate

open_stage = open_local_flow
"""Its name in earlier releases."""

__all__ = [
    "Comparison",
    "DataSet",
    "Debugger",
    "Evaluation",
    "History",
    "compare",
    "evaluate",
    "load_data_set",
    "open_local_flow",
    "open_stage",
    "score",
]
