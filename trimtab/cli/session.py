"""Run flows from the command line: quietly, and on a server of our own if none is configured."""

import contextlib
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import httpx

from trimtab.cli.private import CLIENT_PASSWORD, Password, hide_passwords_from_children, password
from trimtab.cli.server import NO_TELEMETRY, own_server
from trimtab.cli.terminal import errors
from trimtab.errors import UserError
from trimtab.pipeline.host import Host

_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}
_IMPATIENT = {"PREFECT_CLIENT_MAX_RETRIES": "3"}  # Prefect's own 5 take minutes to give up on a lost server
_TIDYING_SECONDS = 30


class ServerLost(UserError):
    """The process must then leave at once: on the way out, Prefect tries for minutes to send its events."""


class Api(NamedTuple):
    address: str
    password: Password | None
    """None if the server is the user's."""


@contextlib.contextmanager
def prefect_api(port: int, *, ui: bool) -> Iterator[Api]:
    """The configured server, or one that lasts as long as the block."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, get_current_settings, temporary_settings

    if address := get_current_settings().api.url:
        errors.print(f"Using the Prefect server at {address}")
        _require_entry(address)
        yield Api(address, None)
        return
    login = password()
    errors.print("Starting a Prefect server" if ui else "Starting a temporary Prefect server")
    with (
        own_server(port, ui=ui, revived=ui) as address,
        temporary_settings({PREFECT_API_URL: address, PREFECT_API_AUTH_STRING: login.text}),
    ):
        yield Api(address, login)


def _require_entry(address: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck():
            raise UserError(f"The Prefect server at {address} does not answer. Start it, or unset PREFECT_API_URL.")
        try:
            client.hello()  # the health check needs no password
        except httpx.HTTPError as error:  # any other trouble is for the request that matters to report
            if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == httpx.codes.UNAUTHORIZED:
                raise UserError(
                    f"The Prefect server at {address} refused the login. Set {CLIENT_PASSWORD} to its password."
                ) from error


def exit_soon_after_a_signal(patience: float) -> None:
    """Tidying up after Ctrl-C or SIGTERM must not hold the workspace for ever. Leaving at any moment is safe."""
    heard, told = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)

    def watch() -> None:
        while (number := os.read(heard, 1)[0]) not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(patience)
        os._exit(128 + number)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def prefect_session(host: Host) -> Iterator[None]:
    """Enter this before importing a flow: Prefect reads its settings on import."""
    os.environ.update(NO_TELEMETRY | _QUIET | _IMPATIENT | dict(os.environ))
    warnings.simplefilter("ignore")
    exit_soon_after_a_signal(_TIDYING_SECONDS)
    with prefect_api(0, ui=False) as (address, _):
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from tasks.host import caller

        hide_passwords_from_children()
        caller.set(host)
        try:
            yield
        except httpx.HTTPError as error:
            raise ServerLost(f"Lost the Prefect server at {address}. The workspace is whole; run again.") from error
        finally:
            for worker in (EventsWorker, APILogWorker):  # they send in the background, and the server may be ours
                worker.drain_all(timeout=3)
