"""Run flows from the command line: quietly, and on a server of our own if none is configured."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator

import httpx

from flows import clock
from flows.server import NO_TELEMETRY, own_server, stop
from flows.terminal import TerminalProgress, errors
from trimtab.errors import UserError
from trimtab.settings import Settings
from trimtab.toolchain.process import tethered

_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}
_IMPATIENT = {"PREFECT_CLIENT_MAX_RETRIES": "3"}  # Prefect's own 5 take minutes to give up on a lost server
_RUNNER_STOP_SECONDS = 20
_TIDYING_SECONDS = 30


class ServerLost(UserError):
    """The process must then leave at once: on the way out, Prefect tries for minutes to send its events."""


def start_clock() -> None:
    clock.started.set(time.monotonic())


@contextlib.contextmanager
def _api(port: int, *, ui: bool) -> Iterator[str]:
    """The address of the configured server, or of one that lasts as long as the block."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    if address := get_current_settings().api.url:
        errors.print(f"Using the Prefect server at {address}")
        if get_client(sync_client=True).api_healthcheck():
            raise UserError(f"The Prefect server at {address} does not answer. Start it, or unset PREFECT_API_URL.")
        yield address
        return
    errors.print("Starting a Prefect server" if ui else "Starting a temporary Prefect server")
    with own_server(port, ui=ui) as address, temporary_settings({PREFECT_API_URL: address}):
        yield address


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
def prefect_session() -> Iterator[None]:
    """Enter this before importing a flow: Prefect reads its settings on import."""
    os.environ.update(NO_TELEMETRY | _QUIET | _IMPATIENT | dict(os.environ))
    warnings.simplefilter("ignore")
    exit_soon_after_a_signal(_TIDYING_SECONDS)
    with _api(0, ui=False) as address:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from tasks.reporting import terminal

        terminal.set(TerminalProgress())
        try:
            yield
        except httpx.HTTPError as error:
            raise ServerLost(f"Lost the Prefect server at {address}. The workspace is whole; run again.") from error
        finally:
            for worker in (EventsWorker, APILogWorker):  # they send in the background, and the server may be ours
                worker.drain_all(timeout=3)


def serve(settings: Settings, cron: str, port: int) -> None:
    os.environ.update(NO_TELEMETRY | dict(os.environ))
    from prefect.client.schemas.schedules import CronSchedule

    try:
        CronSchedule(cron=cron)
    except ValueError as error:
        raise UserError(f"Bad --cron: {cron!r} is not a cron expression, such as '0 2 * * *'.") from error
    argv = [sys.executable, "-P", "-m", "flows.serve", settings.model_dump_json(), cron]
    with contextlib.suppress(KeyboardInterrupt), _api(port, ui=True) as address:
        environment = os.environ | {"PREFECT_API_URL": address}
        # The runs are in the runner's process group, so they go when it does. Prefect looks for the flow in the
        # working folder first, so that must not be the user's, which may have a flows/ of its own.
        with tethered(argv, cwd="/", env=environment, stdin=subprocess.DEVNULL) as runner:
            errors.print(
                f"The UI is at {address.removesuffix('/api')}, and optimize/nightly runs at '{cron}' UTC.\n"
                f"To run it now: PREFECT_API_URL={address} prefect deployment run optimize/nightly\n"
                "Ctrl-C stops everything."
            )
            try:
                raise UserError(f"Prefect's runner stopped with status {runner.wait()}; its messages are above.")
            finally:
                stop(runner, _RUNNER_STOP_SECONDS)
