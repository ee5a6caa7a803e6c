import subprocess
import sys

from agents_stream.guardrails.detectors.types import DETECTORS


def test_declaring_the_detectors_imports_nothing_heavy():
    code = "import sys, agents_stream.guardrails.detectors.types; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "onnxruntime", "phonenumbers", "stdnum", "tokenizers"} & set(loaded)


def test_keys_are_described_and_leave_room_for_a_guardrails_own():
    for kind in DETECTORS.values():
        kind.model_rebuild()
        assert all(field.description for field in kind.model_fields.values())
        assert not {"check", "scope", "stage", "action", "name", "paths", "restore"} & {
            *kind.known_keys()
        }
