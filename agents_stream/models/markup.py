"""Reasoning and tool calls that a server has left in a reply's text."""

import re

from agents_stream.core.jsonio import Json
from agents_stream.models.chat import Request, read_json

_THINK = ("<think>", "</think>")
# A prompt may ask for these, and its flow read them. They are then part of the answer.
_OTHER_TAGS = (
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
_ANY_TAG = re.compile(
    "|".join(re.escape(tag) for pair in (_THINK, *_OTHER_TAGS) for tag in pair), re.IGNORECASE
)

_CALL_MARKUP = (
    r"<[|｜]?(?:\w+:)?(?:tool[_▁]?(?:calls?|use|code)|function_?calls?|python_tag)"  # noqa: RUF001
    r"|<function[= >]|<invoke |\[TOOL_(?:CALLS|REQUEST)\]|```tool_(?:code|call)"
    r"|(?:<\|channel\|>)?(?:commentary )?to=functions\.|functools\["
)
_MARKUP = re.compile(_CALL_MARKUP, re.IGNORECASE)
_MARKUP_OPENS_A_LINE = re.compile(rf"^[ \t]*(?:{_CALL_MARKUP})", re.IGNORECASE | re.MULTILINE)
_CALL_FORMS = (
    r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?TOOL["']""",
    r"^[\s\[`]*(?:print\()?(?:\w+\.)?TOOL\s*(?:\(.*\)|\{.*\})[\s\]`;]*$",
    r"^\s*(?:Action: *TOOL\s*$|<TOOL[ >])",
)


def without_reasoning(text: str, request: Request) -> str:
    if not _ANY_TAG.search(text):
        return text
    sent = request.text.lower()
    for tags in (_THINK, *_OTHER_TAGS):
        is_quoted = any(tag.lower() in sent for tag in tags)
        if tags is _THINK or not is_quoted:
            text = _strip(text, *map(re.escape, tags), is_quoted=is_quoted)
    return text


def _strip(text: str, opening: str, closing: str, *, is_quoted: bool) -> str:
    """`is_quoted`: the conversation holds the tags, so the answer may well mention them."""
    opening, closing = f"(?<!`){opening}", f"(?<!`){closing}"
    # The chat template may have written the opening tag, and a cut reply has no closing one.
    if _as_object(text) is not None:
        patterns = [] if is_quoted else [rf'(?<="){opening}(?:[^"\\]|\\.)*?{closing}(?:\\n| )*']
    elif is_quoted:
        patterns = [rf"\A.*?^{closing}\s*$|\A\s*{opening}.*?(?:{closing}|\Z)"]
    else:
        patterns = [rf"{opening}.*?(?:{closing}|\Z)\s*", rf"\A.*{closing}"]
    stripped = text
    for pattern in patterns:
        stripped = re.sub(pattern, "", stripped, flags=re.DOTALL | re.IGNORECASE | re.MULTILINE)
    return text if stripped == text else stripped.strip()


def is_tool_call(text: str, request: Request) -> bool:
    """Whether the model meant to call a tool. Text is never run: it may quote a customer."""
    if not request.tools:
        return False
    named = [re.escape(tool.name) for tool in request.tools if tool.name in text]
    if _MARKUP_OPENS_A_LINE.search(text):
        return True
    if not named:
        return False
    fields = _as_object(text)
    if fields and request.schema and fields.keys() <= request.schema.get("properties", {}).keys():
        return False
    forms = "|".join(_CALL_FORMS).replace("TOOL", f"(?:{'|'.join(named)})")
    return bool(_MARKUP.search(text) or re.search(forms, text, re.MULTILINE))


def _as_object(text: str) -> dict[str, Json] | None:
    try:
        value = read_json(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
