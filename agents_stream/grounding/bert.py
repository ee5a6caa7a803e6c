"""Builds the ONNX graph of a BERT encoder that is published only as safetensors.

The graph refers to the weights where they lie in that file. onnxruntime maps them into memory, so
of a large vocabulary only the rows in use are read.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

_FUSED = "com.microsoft"


def build_graph(weights: Path, config: Mapping[str, Any]) -> bytes:
    """Returns the serialized graph. Its external data is the file `weights`, by its bare name."""
    nodes: list[NodeProto] = []

    def add(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [output := f"v{len(nodes)}"], **attributes))
        return output

    def linear(rows: str, name: str) -> str:
        return add("Add", add("MatMul", rows, add("Transpose", f"{name}.weight")), f"{name}.bias")

    def normalize(rows: str, residual: str, name: str) -> str:
        inputs = (add("Add", rows, residual), f"{name}.LayerNorm.weight", f"{name}.LayerNorm.bias")
        return add("LayerNormalization", *inputs, epsilon=config["layer_norm_eps"])

    def embed(kind: str, ids: str) -> str:
        return add("Gather", f"embeddings.{kind}_embeddings.weight", ids)

    positions = add("Sub", add("CumSum", "attention_mask", "one"), "one")
    places = add("Add", embed("position", positions), embed("token_type", "token_type_ids"))
    rows = normalize(embed("word", "input_ids"), places, "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        attended = add(
            "MultiHeadAttention",
            *(linear(rows, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")),
            "",  # no bias
            "attention_mask",
            num_heads=config["num_attention_heads"],
            domain=_FUSED,
        )
        output = f"{layer}.attention.output"
        rows = normalize(linear(attended, f"{output}.dense"), rows, output)
        wide = add("Gelu", linear(rows, f"{layer}.intermediate.dense"), domain=_FUSED)
        rows = normalize(linear(wide, f"{layer}.output.dense"), rows, f"{layer}.output")

    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "bert",
        [
            helper.make_tensor_value_info(name, TensorProto.INT32, ["batch", "tokens"])
            for name in ("input_ids", "attention_mask", "token_type_ids")
        ],
        [helper.make_tensor_value_info(rows, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(1, np.int32), "one"), *_references(weights, used)],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


def _references(weights: Path, names: set[str]) -> list[TensorProto]:
    """Returns a tensor for each name in the file, which gives the place of its bytes."""
    # The safetensors package doesn't tell offsets. A file is a length, a JSON header and the data.
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    tensors = []
    for name in sorted(names & header.keys()):
        start, end = header[name]["data_offsets"]
        tensor = TensorProto(name=name, dims=header[name]["shape"], data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": weights.name, "offset": data_start + start, "length": end - start}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        tensors.append(tensor)
    return tensors
