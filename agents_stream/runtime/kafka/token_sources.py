"""Gets a token for Kafka: from an OAuth token endpoint, or from AWS's signer. Both block."""

import asyncio
import logging
import re
import time
from contextlib import aclosing, suppress
from functools import partial

import httpx

from agents_stream.core.http import Http, cause_of, shown
from agents_stream.core.oauth import ClientCredentials, read_token
from agents_stream.core.secrets import HIDDEN
from agents_stream.core.wording import clip
from agents_stream.runtime.kafka.tokens import Token, TokenError

ANSWER_SECONDS = 8
UNSTATED_SECONDS = 120
"""How long a token is taken to last if its endpoint doesn't say."""
_FIX = "Check the AGENTS_STREAM_SASL_OAUTH_* variables."


def from_endpoint(client: ClientCredentials) -> Token:
    """Raises TokenError."""
    endpoint = f"The token endpoint {shown(httpx.URL(client.token_url))}"
    try:
        response = asyncio.run(_ask(client))
    except (httpx.RequestError, TimeoutError) as error:
        cause = "it timed out" if isinstance(error, TimeoutError) else cause_of(error)
        raise TokenError(f"{endpoint} gave no answer: {cause}.", is_refusal=False) from None
    if (status := response.status_code) in (408, 429) or status >= 500:
        raise TokenError(f"{endpoint} answered {status}.", is_refusal=False)
    if not response.is_success:
        said = clip(_complaint(response).replace(client.client_secret, HIDDEN), 300)
        message = f"{endpoint} refused the client '{client.client_id}' ({said}). {_FIX}"
        raise TokenError(message, is_refusal=True)
    with suppress(ValueError):
        token = Token(*read_token(response.json(), UNSTATED_SECONDS))
        if re.fullmatch(r"[!-~]+", token.value) and token.seconds > 0:
            return token
    raise TokenError(f"{endpoint} gave no access token. {_FIX}", is_refusal=True)


def from_aws(region: str) -> Token:
    """Sign with the credentials that AWS's default chain finds. Raises TokenError."""
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    logging.getLogger("botocore.auth").setLevel(logging.INFO)  # below that, it logs the signature
    try:
        value, expires_at_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # the signer goes on with None where the chain finds nothing
        raise TokenError(
            "AWS_MSK_IAM found no AWS credentials. Give this process a role, or set AWS_PROFILE, "
            "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            is_refusal=True,
        ) from None
    return Token(value, expires_at_ms / 1000 - time.time())


async def _ask(client: ClientCredentials) -> httpx.Response:
    async with aclosing(Http()) as http, asyncio.timeout(ANSWER_SECONDS):
        return (await client.ask(partial(http.send, seconds=None)))[1]


def _complaint(response: httpx.Response) -> str:
    """The status, and RFC 6749's two fields. The rest of a body may repeat the request."""
    parts = [response.status_code]
    with suppress(ValueError, AttributeError):
        parts += filter(None, map(response.json().get, ("error", "error_description")))
    return ": ".join(" ".join(str(part).split()) for part in parts)
