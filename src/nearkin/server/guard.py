"""Who gets an answer, and how large a request may be."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 16 << 20
_TOO_LARGE = f"The request is over {MOST_BYTES >> 20} MB. Send fewer rows, or use `nearkin predict`."
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


def refusal(status: int, field: str | None, error: str) -> JSONResponse:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": error.encode(errors="replace").decode(), "field": field}, status, challenge)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _names_loopback(header: str) -> bool:
    try:
        return "@" not in header and is_loopback(urlsplit(f"//{header}").hostname or "")
    except ValueError:
        return False


class Guard:
    """With no token, the Host must be loopback, or another site's page could reach us by rebinding its own name."""

    def __init__(self, app: ASGIApp, token: str | None, public: frozenset[str]) -> None:
        """The `public` paths show nothing of the model, and need no token."""
        self._app, self._token, self._public = app, token, public

    def _refuse(self, path: str, headers: Headers) -> JSONResponse | None:
        host, length = headers.get("host", ""), headers.get("content-length", "")
        if not (self._token or _names_loopback(host)):
            return refusal(403, "Host", "The Host must be localhost. To be reached by another name, set NEARKIN_TOKEN.")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return refusal(403, "Origin", "Requests from another site's page are not answered.")
        given, wanted = headers.get("authorization", "").encode(), f"Bearer {self._token}".encode()
        if self._token and path not in self._public and not hmac.compare_digest(given, wanted):
            return refusal(401, "Authorization", "This server needs its token. Open the whole link that it printed.")
        return refusal(413, "body", _TOO_LARGE) if length.isdecimal() and int(length) > MOST_BYTES else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MOST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._refuse(scope["path"], Headers(scope=scope)) or self._app
        await answer(scope, receive_within_limit, send_with_headers)
