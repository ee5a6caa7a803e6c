"""Microsoft Entra tokens for Azure's models, from the environment's own identity."""

import asyncio
import time

from agents_stream.core.errors import Fault, ModelError, SetupError
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip

RENEW_SECONDS_EARLY = 300


class EntraTokens:
    def __init__(self, scope: str) -> None:
        try:
            from azure.identity import DefaultAzureCredential
        except ImportError:
            raise SetupError(
                "`auth: entra` needs the `azure` extra. In the project's folder, run: "
                "pip install '.[azure]'."
            ) from None
        try:
            self._credential = DefaultAzureCredential()
        except ValueError as error:
            raise SetupError(f"`auth: entra` can't use the environment: {error}") from None
        self._scope = scope
        self._token = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()

    async def get(self) -> str:
        """Return an access token, renewed if it is about to expire. Raises ModelError."""
        async with self._renewing:
            if time.time() >= self._renew_at:
                await asyncio.to_thread(self._renew)
        return self._token

    def _renew(self) -> None:
        from azure.core.exceptions import AzureError

        try:
            granted = self._credential.get_token(self._scope)
        except AzureError as error:
            cause = clip(secrets.hide(" ".join(str(error).split())), 600)
            raise ModelError(Fault.CREDENTIALS, f"Entra gave no token: {cause}") from None
        secrets.replace(self._token, granted.token)
        self._token, self._renew_at = granted.token, granted.expires_on - RENEW_SECONDS_EARLY
