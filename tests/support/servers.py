"""Real HTTP servers on loopback whose answers a test scripts: models, and users' own APIs."""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

from agents_stream.models.model import PROBE
from tests.support import providers
from tests.support.providers.rules import Status


@dataclass
class Seen:
    method: str
    path: str
    """As it was sent, with its query."""
    headers: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def messages(self):
        return self.json["messages"]

    @property
    def prompt(self):
        return next(message["content"] for message in self.messages if message["role"] == "user")

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def is_probe(self):
        return PROBE.messages[0].text.encode() in self.body


class Server:
    """`script` gets each request. It returns a response, or JSON for a 200, and may be async.

    A request that the real model service would refuse gets that refusal instead, and is kept in
    `refused` with it. The path names the service, unless `service` is "gemini", or "lenient" for
    a server such as vLLM or Ollama. With `key` set, no other key or token is accepted.
    """

    def __init__(self, script, port=0, service=None, key=None):
        self.script, self.service, self.key = script, service, key
        self.seen, self.refused = [], []
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._call(self._start(port))
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def calls(self):
        return [request for request in list(self.seen) if not request.is_probe]

    def reply_with(self, *replies):
        """Each in turn, and the last from then on. A callable is called."""
        left = list(replies)

        def script(request):
            reply = left.pop(0) if len(left) > 1 else left[0]
            return reply(request) if callable(reply) else reply

        self.script = script

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, port):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=8192).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.seen.append(
            seen := Seen(request.method, request.raw_path, headers, await request.read())
        )
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if reply := providers.refusal(seen, self.service, self.key):
                self.refused.append((seen, reply))
            else:
                reply = self.script(seen)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if not isinstance(reply, Status):
            return web.json_response(reply)
        if isinstance(reply.body, str):
            return web.Response(text=reply.body, status=reply.code, headers=reply.headers)
        return web.json_response(reply.body, status=reply.code, headers=reply.headers)


def refusal(code, message, kind="error", **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Status(code, {"error": {"message": message, "code": kind}}, named)


def answer(content, finish="stop", prompt_tokens=10, **extra):
    """A chat completion. Content that is not text is sent as JSON."""
    text = content if isinstance(content, str | None) else json.dumps(content)
    message = {"role": "assistant", "content": text, **extra}
    return {
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 5},
    }


def call(name, arguments, id="", **extra):
    text = json.dumps(arguments) if isinstance(arguments, dict) else arguments
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}, **extra}


def calls(*tool_calls, **extra):
    return answer(None, "tool_calls", tool_calls=list(tool_calls), **extra)


async def after(seconds, reply):
    await asyncio.sleep(seconds)
    return reply
