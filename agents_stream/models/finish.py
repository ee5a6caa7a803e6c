"""Maps the finish reasons of many servers onto the four that we act on."""

from collections.abc import Collection
from typing import Literal, TypeAlias

from agents_stream.core.errors import Fault, ModelError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.wording import clip

Finish: TypeAlias = Literal["stop", "length", "filtered", "malformed"]
"""`malformed` means that the server withheld a tool call or typed answer it couldn't parse."""

_CALLS = {"tool_calls", "tool_call", "tool_use", "function_call"}
_COMPLETE = {"", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"}
_MEANINGS: dict[Finish, set[str]] = {
    "stop": _COMPLETE | _CALLS | {"end", "end_of_turn", "end_of_text", "eot", "eot_id"},
    "length": {
        *("length", "max_tokens", "max_output_tokens"),
        *("model_length", "model_context_window_exceeded"),
    },
    "filtered": {
        *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
    },
    "malformed": {
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call"),
        "schema_enforcement_failed",
    },
}
_CUT_SHORT = _MEANINGS["length"] | _MEANINGS["filtered"]
_SERVER_FAULTS = {"error", "abort", "network_error", "insufficient_system_resource", "failed"}


def finish_of(reason: Json, also_complete: Collection[str], *, has_calls: bool) -> Finish:
    """Classify a finish reason. `also_complete` lists further reasons that mean `stop`.

    Raises ModelError if the reason says that the reply broke off, or is unknown.
    """
    given = as_text(reason).strip()
    if given.casefold() in map(str.casefold, also_complete):
        return "stop"
    # Gemini adds its own reason, as in "content_filter: SPII".
    name = given.partition(":")[0].casefold()
    if name in _CALLS and not has_calls:
        return "malformed"
    for finish, names in _MEANINGS.items():
        if name in names:
            return finish
    fault = Fault.SERVER if name in _SERVER_FAULTS else Fault.UNFINISHED
    raise ModelError(fault, f"the reply ended with the finish reason '{clip(given, 80)}'")


def is_cut_short(reason: Json) -> bool:
    """Return whether a reason means `length` or `filtered`. An unknown one is not an error here."""
    return as_text(reason).casefold() in _CUT_SHORT
