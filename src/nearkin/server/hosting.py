"""Binds the address, and runs the server on it."""

import os
import re
import secrets
import socket
from collections.abc import Callable
from typing import Self

import uvicorn

from nearkin.errors import InputError
from nearkin.model.fitted import FittedModel
from nearkin.options import ReadOptions
from nearkin.server.api import make_app
from nearkin.server.guard import is_loopback

_TOKEN = re.compile(r"[\w.~+/=-]{16,}", re.ASCII)
_MOST_CONNECTIONS = 256


class Listener:
    """The address is taken first, so that a fault in it shows before the wait for a fit."""

    def __init__(self, host: str, port: int) -> None:
        self._token = os.environ.get("NEARKIN_TOKEN") or None
        if self._token and not _TOKEN.fullmatch(self._token):
            raise InputError("NEARKIN_TOKEN must be 16 or more letters and digits. Unset it to have one made.")
        try:
            family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            bound = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot listen on {host!r}, port {port}: {error}. Choose another --port or --host."
            ) from None
        # asyncio turns Nagle's delay off only for a socket that names its protocol.
        self._socket = socket.socket(family, kind, protocol, bound.detach())
        self._host, self._port = self._socket.getsockname()[:2]
        if not is_loopback(self._host):
            self._token = self._token or secrets.token_urlsafe(24)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def serve(self, model: FittedModel, reading: ReadOptions, announce: Callable[..., None]) -> None:
        """Until it is interrupted."""
        app, host = make_app(model, reading, self._token), self._host
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        lines = [f"Open http://{host}:{self._port}/{f'#token={self._token}' if self._token else ''}  (Ctrl-C stops it)"]
        if not is_loopback(self._host):
            lines.append(
                "Whoever has this link can see the training rows. It is not encrypted: use a network you trust."
            )
        announce(*lines)
        settings = uvicorn.Config(
            app,
            log_level="error",
            lifespan="off",
            ws="none",
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=3,
        )
        uvicorn.Server(settings).run([self._socket])
