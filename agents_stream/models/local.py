"""The `local` provider: mistral.rs runs the model in this process, constrained to a schema."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from agents_stream.core.errors import Fault, ModelError, SetupError
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json, as_text, decode_mended
from agents_stream.core.log import log
from agents_stream.core.wording import clip
from agents_stream.models.chat import Call, Message, Reply, Request
from agents_stream.models.dialects import MISTRAL_RS, Dialects
from agents_stream.models.finish import finish_of
from agents_stream.models.settings import LOCAL_MAX_TOKENS, ModelSettings
from agents_stream.steps.context import Usage

_DIALECTS = Dialects(MISTRAL_RS, [MISTRAL_RS])
# A runner takes one call at a time, and that call uses every core.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="local-model")


class Local:
    def __init__(self, settings: ModelSettings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder

    async def open(self) -> None:
        await asyncio.get_running_loop().run_in_executor(_THREAD, self._runner)

    async def complete(self, request: Request) -> Reply:
        if request.images:
            raise ModelError(Fault.REJECTED, "the `local` provider takes no images")
        return await asyncio.get_running_loop().run_in_executor(_THREAD, self._complete, request)

    def _runner(self) -> Any:
        return _load(self._settings.model, self._folder, self._settings.quantization)

    def _complete(self, request: Request) -> Reply:
        from mistralrs import ChatCompletionRequest

        request = _DIALECTS.translate(request, plainly=False)
        options: dict[str, Any] = {
            "temperature": self._settings.temperature or 0,
            "max_tokens": self._settings.max_tokens or LOCAL_MAX_TOKENS,
        }
        if grammar := _choice_schema(request) if request.offers_tools else request.schema:
            # Left free to write white space, a small model may write nothing else.
            compact = {"x-guidance": {"whitespace_flexible": False}}
            options |= {"grammar_type": "json_schema", "grammar": as_text(grammar | compact)}
        try:
            response = self._runner().send_chat_completion_request(
                ChatCompletionRequest(
                    messages=_write(request), model="default", **options | self._settings.options
                )
            )
        except (ValueError, RuntimeError, TypeError) as error:
            raise ModelError(Fault.REJECTED, f"mistral.rs refused: {_first_line(error)}") from None
        choice = response.choices[0]
        message = Message("assistant", choice.message.content or "", author=self._settings.model)
        usage = Usage(
            model_calls=1,
            input_tokens=response.usage.prompt_tokens,
            output_tokens=response.usage.completion_tokens,
        )
        finish = finish_of(choice.finish_reason, self._settings.finish_reasons, has_calls=False)
        if finish == "stop" and request.offers_tools:
            _read_choice(message)
        return Reply(message, finish, usage)


def _choice_schema(request: Request) -> Schema:
    """Return a schema that allows either a tool call or an answer, as JSON.

    Few small models know a native format for tool calls.
    """
    choices = [
        {"tool": {"const": tool.name}, "arguments": tool.parameters} for tool in request.tools
    ]
    choices.append({"answer": request.schema or {"type": "string"}})
    return {"anyOf": list(map(object_of, choices))}


def _read_choice(message: Message) -> None:
    """Turn a reply that fits `_choice_schema` into a tool call or an answer, in place."""
    try:
        choice = decode_mended(message.text)
    except ValueError:
        return  # the agent reports it as an invalid answer
    if "tool" in choice:
        message.text, message.calls = "", [Call.read("", choice["tool"], choice["arguments"], {})]
    else:
        message.text = as_text(choice["answer"])


def _write(request: Request) -> list[dict[str, str]]:
    system = request.system
    if request.offers_tools:
        tools = "\n".join(
            f"- {tool.name}({', '.join(tool.parameters.get('properties', ()))}): {tool.description}"
            for tool in request.tools
        )
        system += (
            f'\n\nTools:\n{tools}\nTo use a tool, reply {{"tool": name, "arguments": {{...}}}}. '
            'When you know the answer, reply {"answer": ...}.'
        )
    messages = [{"role": "system", "content": system.strip()}] if system else []
    for message in request.messages:
        if message.role == "tool":
            text = f"The tool returned: {message.text}\nNow give the answer."
            messages.append({"role": "user", "content": text})
        else:
            calls: list[Json] = [{"tool": c.name, "arguments": c.arguments} for c in message.calls]
            text = "\n".join(map(as_text, calls)) or message.text
            messages.append({"role": message.role, "content": text})
    return messages


@cache
def _load(model: str, folder: Path, quantization: str | None) -> Any:
    os.environ.setdefault("RUST_LOG", "off")
    try:
        from mistralrs import Runner, Which
    except ImportError:
        raise SetupError(
            f"The local model '{model}' needs the `local` extra. In the project's folder, run: "
            "pip install '.[local]'. Or set the model's `provider` to openai or anthropic."
        ) from None
    path = folder / Path(model).expanduser()
    if not path.is_dir():
        path = _download(model)
    log.info("loading the local model", model=model)
    try:
        which: Any = Which.Plain(model_id=str(path))
        return Runner(which=which, in_situ_quant=quantization)
    except (ValueError, RuntimeError) as error:
        raise SetupError(
            f"The local model '{model}' can't be loaded: {_first_line(error)}. It needs "
            "config.json, tokenizer.json and safetensors weights of a kind that mistral.rs runs."
        ) from None


def _download(model: str) -> Path:
    # mistral.rs can download too, but ignores the proxies and certificates that users have set.
    from huggingface_hub import snapshot_download

    files: dict[str, Any] = {
        "allow_patterns": ["*.json", "*.safetensors", "*.jinja"],
        "ignore_patterns": ["*/*"],
    }
    try:
        cached = Path(snapshot_download(model, local_files_only=True, **files))
        if _is_whole(cached):
            return cached
    except (OSError, ValueError):
        log.info("downloading the local model, once", model=model)
    try:
        return Path(snapshot_download(model, **files))
    except Exception as error:
        raise SetupError(
            f"The local model '{model}' is not a folder and can't be downloaded from Hugging Face: "
            f"{_first_line(error)}. Check the model's `model`, and the network."
        ) from None


def _is_whole(snapshot: Path) -> bool:
    """Return whether a snapshot has all its files, which an interrupted download doesn't."""
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json"}
    index = snapshot / "model.safetensors.index.json"
    if index.exists():
        needed |= set(decode_mended(index.read_bytes())["weight_map"].values())
    else:
        needed.add("model.safetensors")
    return all((snapshot / name).exists() for name in needed)


def _first_line(error: Exception) -> str:
    return clip(str(error).strip().partition("\n")[0], 300).rstrip(".")
