import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from agents_stream import load_flow
from agents_stream.flow.hub_models import hub_models
from agents_stream.grounding.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from tests.support.indexes import DOCUMENTS, fill

FLOW = """
    nodes:
      reply:
        type: agent
        prompt: "{{ $vars.start.output.text }}"
        outputs: {team: {type: string, enum: [cards, loans]}}
        memory: {embedding: acme/encoder}
        context: [{index: help}, {index: unbuilt}]
        guardrails: [{check: prompt_attack, model: acme/spam, labels: [spam]}]
"""


def tiny_model(*, classifier=False):
    """The files of an encoder or a classifier that knows one word."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "lottery": 1}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    last = "ReduceMax<axes = [1], keepdims = 0>" if classifier else "Identity"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        tiny (int64[batch, n] input_ids) => (float[batch, {"" if classifier else "n, "}2] out) {{
            rows = Gather(table, input_ids)
            out = {last}(rows)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(2, dtype="f4"), "table"))
    files = {
        "onnx/model.onnx": model.SerializeToString(),
        "tokenizer.json": tokenizer.to_str().encode(),
    }
    if classifier:
        files["config.json"] = json.dumps({"id2label": {0: "ham", 1: "spam"}}).encode()
    return files


@pytest.fixture
def hub(offline, tmp_path):
    """The files, by model, of a stand-in for the hub, which commands use with an empty cache."""
    served = {name: tiny_model() for name in (DEFAULT_ENCODER, "acme/encoder", "acme/search")}
    served["acme/spam"] = tiny_model(classifier=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            model, _, name = self.path[1:].partition("/resolve/")
            content = served.get(model, {}).get(name.partition("/")[2], b"")
            self.send_response(200 if content else 404)
            if not content:
                code = "EntryNotFound" if model in served else "RepoNotFound"
                self.send_header("X-Error-Code", code)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        offline.environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf/hub"),
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        yield served
        server.shutdown()


def test_both_encoders_are_fetched_by_default(offline):
    english, multilingual = offline.json("models", "fetch", "--json")
    assert (english["model"], multilingual["model"]) == (DEFAULT_ENCODER, MULTILINGUAL_ENCODER)
    assert multilingual["bytes"] > 400e6 > english["bytes"] > 80e6


def test_a_flows_models_are_fetched_and_then_need_no_hub(offline, hub, flow_file, tmp_path):
    docs, elsewhere = fill(tmp_path / "docs", DOCUMENTS), str(tmp_path / "builder")
    offline(
        "index", "build", docs, "--name", "help", "--model", "acme/search", HF_HUB_CACHE=elsewhere
    )
    fetch = ("models", "fetch", flow_file(FLOW), "--english-only")
    fetched = offline.json(*fetch, "--json")
    assert {row["model"]: (row["use"], row["status"]) for row in fetched} == {
        DEFAULT_ENCODER: ("English text", "fetched"),
        "acme/spam": ("guardrail prompt_attack", "fetched"),
        "acme/encoder": ("memory of reply", "fetched"),
        "acme/search": ("index help", "fetched"),
    }
    for row in fetched:
        assert row["bytes"] == sum(map(len, hub[row["model"]].values()))
        assert row["folder"] == f"{tmp_path}/hf/hub/models--{row['model'].replace('/', '--')}"

    hub.clear()
    again = offline(*fetch)
    assert again.stdout.count(" cached ") == 4 and "Loaded 4 models" in again.stderr


def test_a_model_that_is_missing_or_does_not_load_fails_but_the_rest_are_fetched(
    offline, hub, flow_file
):
    del hub["acme/spam"]
    hub["acme/encoder"]["onnx/model.onnx"] = b"cut short"
    done = offline("models", "fetch", flow_file(FLOW), "--english-only", expect=2)
    assert "For guardrail prompt_attack: Model 'acme/spam' can't be downloaded" in done.stderr
    assert "For memory of reply: Model 'acme/encoder' can't be loaded" in done.stderr
    assert "2 of 3 models can't be used" in done.stderr
    assert DEFAULT_ENCODER in done.stdout and "acme" not in done.stdout


def test_an_offline_machine_is_told_what_to_copy(offline, hub, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = offline("models", "fetch", "--english-only", expect=2, HF_ENDPOINT=endpoint)
    assert f"copy that machine's cache to {tmp_path}/hf/hub" in done.stderr and not done.stdout


def test_local_models_of_called_flows_are_listed_once_and_folders_never(write, tmp_path):
    (tmp_path / "weights").mkdir()
    agent = "type: agent, prompt: Hello"
    write(
        "child.yaml",
        f"""
        name: child
        models:
          default: {{provider: local, model: acme/small, fallback: big}}
          big: {{provider: local, model: acme/big}}
        nodes: {{a: {{{agent}}}}}
        """,
    )
    parent = write(
        "flow.yaml",
        f"""
        name: parent
        models:
          default: {{provider: local, model: weights, fallback: small}}
          small: {{provider: local, model: acme/small}}
        nodes: {{a: {{{agent}, tools: {{ask: {{type: flow, path: child.yaml}}}}}}}}
        """,
    )
    names = [model.name for model in hub_models([load_flow(parent)], multilingual=False)]
    assert names == [DEFAULT_ENCODER, "acme/small", "acme/big"]
