"""An OAuth token endpoint that grants signed JWTs to one client, and the key set to check them."""

import time
import uuid
from base64 import b64encode
from functools import cache
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.providers.rules import Status
from tests.support.servers import Server

ISSUER, AUDIENCE = "https://issuer.invalid", "kafka"
CLIENT, SECRET = "workers", "planted-client-secret"


@cache
def private_key(_name):
    return rsa.generate_private_key(65537, 2048)


def key_set():
    key = jwt.algorithms.RSAAlgorithm.to_jwk(private_key("trusted").public_key(), as_dict=True)
    return {"keys": [key | {"kid": "1", "alg": "RS256"}]}


class TokenEndpoint(Server):
    def __init__(self):
        super().__init__(self._grant)
        self.seconds, self.key_name, self.is_down, self.granted = 3600, "trusted", False, []

    def variables(self, **changes):
        given = {"TOKEN_URL": f"{self.url}/token", "CLIENT_ID": CLIENT, "CLIENT_SECRET": SECRET}
        return {f"AGENTS_STREAM_SASL_OAUTH_{k}": v for k, v in (given | changes).items()}

    def _grant(self, request):
        form, login = dict(parse_qsl(request.body.decode())), f"{CLIENT}:{SECRET}".encode()
        if self.is_down:
            return Status(503, "down", {})
        if form.get("grant_type") != "client_credentials":
            return Status(400, {"error": "unsupported_grant_type"}, {})
        if request.headers.get("authorization") != f"Basic {b64encode(login).decode()}":
            said = f"{form.get('client_secret')} is not this client's secret"
            return Status(401, {"error": "invalid_client", "error_description": said}, {})
        now = time.time()
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "admin", "jti": uuid.uuid4().hex}
        claims |= {"iat": int(now), "exp": int(now) + 1 + self.seconds}
        self.granted.append(jwt.encode(claims, private_key(self.key_name), "RS256", {"kid": "1"}))
        token = {"access_token": self.granted[-1], "token_type": "Bearer"}
        return token | {"expires_in": self.seconds}
