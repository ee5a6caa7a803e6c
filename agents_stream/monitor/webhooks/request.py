"""Posts one message to a webhook, signed as Standard Webhooks specifies, and reads the answer."""

import hmac
import re
import time
from base64 import b64encode
from typing import NamedTuple

import httpx

from agents_stream.core.http import Http, cause_of, retry_after
from agents_stream.core.jsonio import encode
from agents_stream.flow.webhooks import Webhook
from agents_stream.monitor.webhooks.messages import Message
from agents_stream.monitor.webhooks.slack import slack_body

TIMEOUT_SECONDS = 15
_BAD_CONTENT = (400, 413, 422)


class Failure(NamedTuple):
    """Why a message was not delivered. `cause` holds nothing of the URL or of the message."""

    cause: str
    status: int | None = None
    retry_after: float | None = None

    @property
    def refuses_content(self) -> bool:
        return self.status in _BAD_CONTENT


async def post(http: Http, webhook: Webhook, message: Message) -> Failure | None:
    """Return None if the webhook has taken the message."""
    body = encode(slack_body(message) if webhook.format == "slack" else message)
    headers = {"content-type": "application/json"}
    if webhook.key:
        headers |= signed_headers(webhook.key, message.id, int(time.time()), body)
    url = webhook.url.get_secret_value()
    try:
        answer = await http.post(url, list(headers.items()), body, TIMEOUT_SECONDS)
    except TimeoutError:
        return Failure(f"it gave no answer within {TIMEOUT_SECONDS} s")
    except httpx.RequestError as error:
        return Failure(re.sub(r"(?i)https?://\S+", "its URL", cause_of(error)))
    except ValueError:
        return Failure("its URL is not valid")
    if 200 <= answer.status < 300:
        return None
    # A body may quote the URL or the message, so only a code like Slack's `no_service` is shown.
    code = f": {answer.body.decode()}" if re.fullmatch(rb"[a-z_]{1,40}", answer.body) else ""
    wait = retry_after(answer.as_httpx().headers)
    return Failure(f"it answered {answer.status}{code}", answer.status, wait)


def signed_headers(key: bytes, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{b64encode(digest).decode()}",
    }
