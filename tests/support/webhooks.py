"""Scripts for a `Server` that refuse what real receivers of webhooks refuse."""

import base64
import hashlib
import hmac
import time

from tests.support.servers import Status

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


def signed(request):
    """Verifies as the Standard Webhooks specification says, with none of the product's code."""
    id, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
    content = b".".join([id.encode(), timestamp.encode(), request.body])
    digest = hmac.new(bytes(range(32)), content, hashlib.sha256).digest()
    is_right = request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    return (
        Status(204, "") if is_right and abs(time.time() - int(timestamp)) < 300 else Status(401, "")
    )


def slack(request):
    """Has the limits of Slack's Block Kit reference, counted in UTF-16."""
    limits, blocks = {"header": 150, "section": 3000}, request.json["blocks"]
    sizes = [(len(each["text"]["text"].encode("utf-16-le")) // 2, each["type"]) for each in blocks]
    if len(blocks) > 50 or not all(0 < size <= limits[kind] for size, kind in sizes):
        return Status(400, "invalid_blocks")
    return Status(200, "ok")


class Receiver:
    """Answers by `script`, and keeps the bodies of the requests that it has accepted."""

    def __init__(self, script):
        self.script, self.taken = script, []

    def __call__(self, request):
        if (reply := self.script(request)).code < 300:
            self.taken.append(request.json)
        return reply
