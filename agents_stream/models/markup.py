"""Finds reasoning and tool calls that a server has left in a reply's text."""

import re

from agents_stream.core.jsonio import Json
from agents_stream.models.chat import Request, read_json

_THINK = ("<think>", "</think>")
# These are kept if the prompt mentions them, since the flow may then have asked for them.
_OTHER_TAGS = (
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
_ANY_TAG = re.compile(
    "|".join(re.escape(tag) for pair in (_THINK, *_OTHER_TAGS) for tag in pair), re.IGNORECASE
)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
# A tag that a sentence only mentions, as in "it writes a <think> block".
_IN_A_SENTENCE = r"(?<=[^\s.!?] |.[(\"'])TAG(?= [a-z]|[,.:;)\"'])"

_CALL_MARKUP = (
    r"<[|｜]?(?:\w+:)?(?:tool[_▁]?(?:calls?|use|code)|function_?calls?|python_tag)"  # noqa: RUF001
    r"|<function[= >]|<invoke |\[TOOL_(?:CALLS|REQUEST)\]|```tool_(?:code|call)"
    r"|(?:<\|channel\|>)?(?:commentary )?to=functions\.|functools\["
)
_MARKUP = re.compile(_CALL_MARKUP, re.IGNORECASE)
_MARKUP_OPENS_A_LINE = re.compile(rf"^[ \t]*(?:{_CALL_MARKUP})", re.IGNORECASE | re.MULTILINE)
_NAME = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']"""
_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args|(?:action_|tool_)?input)["']\s*:""")
_CALL_FORMS = (
    # A call in code that ends the reply, unless words introduce it as an example.
    r"(?:\A\s*```[^`]*?|\A(?!.*```).*?)(?<![\w`])TOOL"
    r"""(?:\((?:(?:\w+\s*=|[{"'])[^()`]*)?\)|\s*\{"[^`]*\})[\s)\];]*(?:```)?\s*\Z""",
    r'\A\W*TOOL"\s*:\s*\{',
    r"Action: *TOOL\s+Action Input:",
    r"(?:\A|\n)\s*<TOOL[ >]",
    r"(?i:calling (?:the )?(?:tool|function):? )\W?TOOL\W? with (?:arg|param)",
)


def without_reasoning(text: str, request: Request) -> str:
    """Return a reply's text without its `<think>` blocks and their equivalents."""
    if not _ANY_TAG.search(text):
        return text
    sent = request.text.lower()
    for opening, closing in (_THINK, *_OTHER_TAGS):
        is_quoted = opening.lower() in sent or closing.lower() in sent
        if _as_object(text) is not None:
            # Under a schema, a model can put its reasoning only at the start of a JSON string.
            block = rf'(?<="){re.escape(opening)}(?:[^"\\]|\\.)*?{re.escape(closing)}(?:\\n| )*'
            text = text if is_quoted else re.sub(block, "", text)
        elif (opening, closing) == _THINK or not is_quoted:
            text = _strip(text, opening, closing, first_only=is_quoted)
    return text


def _strip(text: str, opening: str, closing: str, *, first_only: bool) -> str:
    """Remove the blocks between these tags, even where one of the two tags is missing.

    The chat template may have written the opening tag, and a truncated reply has no closing one.
    """
    tag = f"(?i:({re.escape(opening)})|{re.escape(closing)})"
    code = [range(*found.span()) for found in _CODE.finditer(text)]
    mentions = {found.start() for found in re.finditer(_IN_A_SENTENCE.replace("TAG", tag), text)}
    tags = list(re.finditer(tag, text))
    kept, position, is_thinking = "", 0, False
    for found in tags:
        if is_thinking:
            if found[1] or (found.start() in mentions and found is not tags[-1]):
                continue
        elif found.start() in mentions or any(found.start() in span for span in code):
            continue
        if found[1]:
            kept += text[position : found.start()]
        else:
            kept, position = kept if is_thinking else "", found.end()
        if not (is_thinking := bool(found[1])) and first_only:
            break
    if is_thinking:
        return kept.strip()
    return (kept + text[position:]).strip() if position else text


def is_tool_call(text: str, request: Request) -> bool:
    """Return whether the text is a tool call that the server did not parse.

    Such a call is never run, since the text may be quoting a customer.
    """
    if not request.tools:
        return False
    if _MARKUP_OPENS_A_LINE.search(text):
        return True
    named = "|".join(re.escape(tool.name) for tool in request.tools if tool.name in text)
    has_arguments = _ARGUMENTS.search(text)
    if not (named or has_arguments):
        return False
    fields = _as_object(text)
    if fields and request.schema and fields.keys() <= request.schema.get("properties", {}).keys():
        return False
    if has_arguments and fields and len(fields) == 2 and re.search(_NAME, text):
        return True  # shaped like a call, even if no tool has that name
    forms = [*_CALL_FORMS, *[rf"{_NAME}(?:functions\.)?TOOL\b"] * bool(has_arguments)]
    pattern = "|".join(forms).replace("TOOL", f"(?:{named})")
    return bool(named and (_MARKUP.search(text) or re.search(pattern, text, re.DOTALL)))


def _as_object(text: str) -> dict[str, Json] | None:
    try:
        value = read_json(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
