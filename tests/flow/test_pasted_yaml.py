"""Flow files as they come from web pages, word processors and Windows."""

import re

import pytest

from agents_stream import FlowError, load_flow
from agents_stream.flow.document import Document

FLOW = """name: triage
partitions: 2  # enough
input:
  fields: {id: string, "tags": {type: array, default: [a, b]}}
nodes:
  pick:
    type: switch
    cases:
      - when: "true"
        next: done
  done:
    type: script
    code: |
      return [
        1,
      ]
"""


@pytest.fixture
def read(write):
    return lambda text: Document(write("flow.yaml", text.encode()), {}).root


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u2003", "\u3000"])
@pytest.mark.parametrize("where", ["(?<=:) ", "(?m)(?<=^) |(?<=^ ) ", "(?<=[-,]) ", " (?=# )"])
def test_another_space_in_the_syntax_is_a_space(read, where, space):
    assert read(re.sub(where, space, FLOW)) == read(FLOW)


@pytest.mark.parametrize("mark", ["\u200b", "\ufeff", "\u200e", "\u200d", "\xa0", "\t"])
@pytest.mark.parametrize("where", ["(?=:)", "(?<=:)", r"(?<=triage)|(?<=done)(?=\n)", "(?<={)"])
def test_an_invisible_character_beside_a_key_or_a_name_is_nothing(read, where, mark):
    assert read(re.sub(where, mark, FLOW)) == read(FLOW)


def test_indentation_from_a_web_page_reads_as_spaces(read):
    text = FLOW.replace("      return [\n        1,\n      ]", "      return 1")
    assert read(text.replace("  ", "\xa0 ")) == read(text.replace("  ", " \xa0")) == read(text)
    assert read(text.replace("\n", "\n\u200b")) == read(text)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("Prix\xa0:\xa05\xa0€, ticket\xa0#5", "Prix\xa0:\xa05\xa0€, ticket\xa0#5"),
        ('"a,\xa0b:\xa0c\u200b"', "a,\xa0b:\xa0c\u200b"),
        ("|\n  Note:\xa0a\xa0\n  \xa0\xa0-\xa0b\u200b\n", "Note:\xa0a\xa0\n\xa0\xa0-\xa0b\u200b\n"),
        ("|\n  \u3000最初\n  \u3000次\n", "\u3000最初\n\u3000次\n"),
        ("|\n  \u3000最初\n  次\n", "\u3000最初\n次\n"),
        ("Bonjour, nom:\xa0Jean", "Bonjour, nom:\xa0Jean"),
        ("Voir\xa0# 5", "Voir\xa0# 5"),
        ("|\n  a:\tb\t\n", "a:\tb\t\n"),
        ("שלום לך\u200f", "שלום לך\u200f"),
    ],
)
@pytest.mark.parametrize("space", [" ", "\xa0"])
def test_a_prompt_keeps_its_characters(read, written, value, space):
    assert read(f"name:{space}a\nprompt:{space}{written}\n") == {"name": "a", "prompt": value}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("description\uff1ahello", "U+FF1A fullwidth colon"),
        ("description: \u201cSay: hello\u201d", "U+201C left double quotation mark"),
        ("```", "backticks"),
    ],
)
def test_what_only_looks_like_syntax_is_named(write, line, words):
    with pytest.raises(FlowError, match=rf"flow.yaml:2:1: .*{re.escape(words)}"):
        load_flow(write("flow.yaml", FLOW.replace("\n", f"\n{line}\n", 1).encode()))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("description: \u201cHello\u201d", "U+201C"),
        ("files:\n  roots:\n    \u2013 inbox", "en dash"),
    ],
)
def test_curly_quotes_and_dashes_that_are_read_as_text_get_a_warning(write, line, words):
    (warning,) = load_flow(write("flow.yaml", f"{FLOW}{line}\n".encode())).warnings
    assert words in warning.message


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Répondez poliment, même en été", "cp1252"), ("Ответьте клиенту вежливо", "cp1251")],
)
def test_a_flow_in_a_windows_code_page_is_read_with_a_warning(write, text, encoding):
    flow = load_flow(write("flow.yaml", f"{FLOW}description: {text}\r\n\x1a".encode(encoding)))
    assert flow.settings.description == text
    assert f"was read as {encoding}" in flow.warnings[0].message


@pytest.mark.parametrize(
    ("written", "warned"),
    [
        ("Ticket #{{ $vars.start.output.id }}", True),
        ("Ticket # {{ $vars.start.output.id }}", True),
        ("Ticket #5 is late", True),
        ("Ticket  # a remark", False),
        ("Ticket ## a remark", False),
        ("Ticket\n#a remark", False),
        ('"Ticket" #5', False),
    ],
)
def test_a_value_that_a_comment_may_have_cut_gets_a_warning(write, written, warned):
    flow = load_flow(write("flow.yaml", f"{FLOW}description: {written}\n".encode()))
    assert flow.settings.description == "Ticket"
    assert ["as a comment" in each.message for each in flow.warnings] == [True] * warned


@pytest.mark.parametrize("path", [r"C:\Users\me", r"C:\data"])
def test_backslashes_in_double_quotes_are_named(write, path):
    with pytest.raises(FlowError, match=r"flow.yaml:17:1: .*backslash.*single quotes"):
        load_flow(write("flow.yaml", f'{FLOW}files: {{roots: ["{path}"]}}\n'.encode()))


def test_a_folder_whose_backslash_was_read_as_an_escape_gets_a_warning(write):
    flow = load_flow(write("flow.yaml", (FLOW + r'files: {roots: ["docs\new"]}').encode()))
    assert "backslash" in flow.warnings[0].message


def test_a_curly_quote_in_a_script_is_named(write):
    with pytest.raises(FlowError, match=r"flow.yaml:15:.*U\+201C left double quotation mark"):
        load_flow(write("flow.yaml", FLOW.replace("1,", "\u201ca\u201d,").encode()))
