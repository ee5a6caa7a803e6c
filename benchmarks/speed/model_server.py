"""A scripted model server that costs little CPU, so that it is not what gets measured.

A path starts with the latency in seconds: /0, /10, or /0.1-60 for a log-uniform range.
"""

import asyncio
import json
import math
import random
import resource
import sys

TOOL_CALL = {
    "id": "call_1",
    "type": "function",
    "function": {"name": "look_up", "arguments": '{"order_id": "A-#####"}'},
}
ANSWER = "Order A-##### left our warehouse on Monday, and should be with the customer in two days."

totals = {"asked": 0, "answered": 0}


def response(content):
    body = json.dumps(content).encode()
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


def completion(message, finish):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": 320}
    about = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
    return response(about | {"choices": [choice], "usage": usage})


CALLS_THE_TOOL = completion({"content": None, "tool_calls": [TOOL_CALL]}, "tool_calls")
ANSWERS = completion({"content": ANSWER}, "stop")


def latency_of(spec):
    low, _, high = spec.partition("-")
    if not high:
        return float(low)
    return math.exp(random.uniform(math.log(float(low)), math.log(float(high))))


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, found, body = self.buffer.partition(b"\r\n\r\n")
        length = head.lower().partition(b"content-length:")[2].partition(b"\r\n")[0]
        if not found or len(body) < int(length or 0):
            return
        self.buffer, spec = b"", head.split(b" ")[1].split(b"/")[1].decode()
        if spec == "totals":
            self.transport.write(response(totals))
            return
        totals["asked"] += 1
        reply = CALLS_THE_TOOL if b'"tools"' in body and b'"tool_call_id"' not in body else ANSWERS
        if seconds := latency_of(spec):
            asyncio.get_running_loop().call_later(seconds, self.answer, reply)
        else:
            self.answer(reply)

    def answer(self, reply):
        totals["answered"] += 1
        # No two replies are the same, so that no cache of texts can help.
        self.transport.write(reply.replace(b"#####", b"%05d" % (totals["answered"] % 100_000)))


async def main(port):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", port, backlog=8192)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
