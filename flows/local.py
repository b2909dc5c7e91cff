"""Run a flow from the command line: quietly, and on Prefect's temporary server if none is configured."""

import os
import signal
import time
import warnings

from flows import clock
from flows.terminal import TerminalProgress
from trimtab.errors import UserError

_ENVIRONMENT = {
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
}


def start_clock() -> None:
    clock.started.set(time.monotonic())


def start_prefect() -> None:
    """Call this before importing a flow: Prefect reads its settings on import."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from prefect import get_client
    from prefect.settings import get_current_settings

    from tasks.reporting import terminal

    progress, address = TerminalProgress(), get_current_settings().api.url
    progress.say(f"Using the Prefect server at {address}" if address else "Starting a temporary Prefect server")
    terminal.set(progress)
    if address and get_client(sync_client=True).api_healthcheck():
        raise UserError(f"The Prefect server at {address} does not answer. Start it, or unset PREFECT_API_URL.")
