import json

import pytest
from click.testing import CliRunner

from agents_stream.cli.scan import scan
from agents_stream.core.errors import FileError


def run(arguments, lines):
    return CliRunner().invoke(scan, arguments.split(), input=lines)


def test_each_line_gets_a_finding_in_order():
    lines = '\ufeff{"text": "é a@example.org", "id": 1}\r\n\n{"text": "+44 20 7946 0958"}'
    result = run("--check pii --entities email,iban", lines)
    span = {"start": 2, "end": 15, "type": "EMAIL", "score": 1.0}
    assert result.exit_code == 0
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"triggered": True, "score": 1.0, "spans": [span]},
        {"triggered": False, "score": 0.0, "spans": []},
    ]


def test_scan_names_a_language_that_it_cannot_judge():
    text = "Sijapokea kifurushi changu tangu wiki iliyopita, tafadhali nisaidie."
    result = run("--check prompt_attack", json.dumps({"text": text}))
    assert "'sw' can't be judged" in json.loads(result.stdout)["warning"]


def test_scan_names_the_source_of_copied_text(tmp_path):
    text = "one two three four five six seven eight nine ten"
    (tmp_path / "count.txt").write_text(text)
    result = run(f"--check intellectual_property --corpus {tmp_path}", json.dumps({"text": text}))
    assert json.loads(result.stdout)["spans"][0]["source"] == "count.txt"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"hello", "it is not JSON"),
        (b"[1]", "it is a list"),
        (b'{"body": "x"}', "it has no key 'text'"),
        (b'{"text": 7}', "its text is a number"),
        (b'{"text": "\xff"}', "it is not UTF-8"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    result = run("--check pii --entities email", b'{"text": ""}\n' + line)
    assert isinstance(result.exception, FileError)
    assert f"stdin, line 2: {cause}" in str(result.exception)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--check pii --corpus x", "pii takes no --corpus. It takes: --entities"),
        ("--check pii --entities mail", "Invalid --entities 'MAIL'"),
        ("--check pii --threshold 2", "Invalid --threshold 2.0"),
        ("--check harmful_content --thresholds hate", "write it like hate=0.3"),
        ("--check prompt_attack --model x", "`model` needs `labels`"),
    ],
)
def test_a_bad_setting_is_explained(arguments, message):
    result = run(arguments, "")
    assert result.exit_code == 2
    assert message in result.stderr
