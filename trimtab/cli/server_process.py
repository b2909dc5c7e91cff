"""The process of our Prefect server.

`prefect server start` cannot listen on a port that is held for it, and acts on a request from any origin: CORS only
keeps the answer from the page, and does not apply to websockets.
"""

import argparse
import socket

import uvicorn
from prefect.server.api.server import create_app
from prefect.settings import get_current_settings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from trimtab.cli.server_database import make_writers_wait


def _only_from(origins: list[str], app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        origin = None if scope["type"] == "lifespan" else Headers(scope=scope).get("origin")
        if origin is None or origin in origins or "*" in origins:
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse("This origin is not allowed.", 403)(scope, receive, send)

    return guarded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("title", help="what a list of processes calls this one")
    parser.add_argument("--port", type=int, required=True)
    port, settings = parser.parse_args().port, get_current_settings().server
    make_writers_wait()
    config = uvicorn.Config(
        _only_from(settings.api.cors_allowed_origins.split(","), create_app(final=True)),
        log_level=settings.logging_level.lower(),
        timeout_keep_alive=settings.api.keepalive_timeout,
        ws_ping_interval=settings.api.websocket_ping_interval,
        ws_ping_timeout=settings.api.websocket_ping_timeout,
    )
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:  # asyncio sets TCP_NODELAY only if it is named
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind(("127.0.0.1", port))
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
