"""A Prefect server of our own on 127.0.0.1, which wants a password and cannot outlive us."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

import httpx

from trimtab.cli.private import SERVER_PASSWORD, database_url, password
from trimtab.errors import UserError, first_error
from trimtab.runtime.process import tethered

_START_SECONDS = 180
_STOP_SECONDS = 10
_WATCH_SECONDS = 5

NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}
_SETTINGS = NO_TELEMETRY | {"PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false"}
# These make runs or change their states, and a temporary server shares its database with `trimtab serve`.
_SERVICES_THAT_ACT = (
    "CANCELLATION_CLEANUP",
    "CLEANUP_RECONCILER",
    "FOREMAN",
    "LATE_RUNS",
    "PAUSE_EXPIRATIONS",
    "REPOSSESSOR",
    "SCHEDULER",
    "TRIGGERS",
)


@contextlib.contextmanager
def own_server(port: int, *, ui: bool, revived: bool = False) -> Iterator[str]:
    """Yields the API's address once it answers. Port 0 takes any free one. If `revived`, a dead server is replaced.

    Its clients need `password()`. Without `ui`, it only keeps the record of their runs.
    """
    with _held(port) as port, tempfile.TemporaryFile("w+") as log, contextlib.ExitStack() as stack:
        address = f"http://127.0.0.1:{port}/api"
        argv = [sys.executable, "-P", "-m", "trimtab.cli.server_process", "server", "--port", str(port)]
        environment = _environment(port, ui=ui) | {"PREFECT_API_URL": address}

        def start() -> "subprocess.Popen[bytes]":
            stack.close()
            child = stack.enter_context(
                tethered(argv, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )
            stack.callback(_stop, child)
            return child

        server = start()
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(address):
            if server.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                cause = first_error("\n".join(log.read().splitlines()[-8:]))  # a traceback ends with its cause
                raise UserError(f"The Prefect server did not start: {cause}")
            time.sleep(0.2)
        with _reviving(server, start) if revived else contextlib.nullcontext():
            yield address


@contextlib.contextmanager
def _held(port: int) -> Iterator[int]:
    """While the server starts or is dead, another user's could take the port, be told the password, and hand out runs.

    Linux lets only sockets of the same user share a port through SO_REUSEPORT. It skips that check until one
    has listened there, so this one does for a moment. It then keeps the port only if it asked for it by number.
    """
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
    try:
        holder = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UserError(f"Cannot listen on port {port}: {cause}. Give another --port.") from error
    with holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.shutdown(socket.SHUT_RD)
        yield port


def _environment(port: int, *, ui: bool) -> dict[str, str]:
    from prefect.settings import Settings

    required = {
        SERVER_PASSWORD: password().text,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": database_url(),
        "PREFECT_SERVER_UI_ENABLED": str(ui),
    }
    if "cors_allowed_origins" not in Settings().server.api.model_fields_set:
        required["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port},http://localhost:{port}"
    if not ui:
        required |= {f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false" for service in _SERVICES_THAT_ACT}
    return _SETTINGS | dict(os.environ) | required


@contextlib.contextmanager
def _reviving(server: "subprocess.Popen[bytes]", start: Callable[[], "subprocess.Popen[bytes]"]) -> Iterator[None]:
    ended = threading.Event()

    def watch(child: "subprocess.Popen[bytes]") -> None:
        while not ended.wait(_WATCH_SECONDS):
            child = child if child.poll() is None else start()

    watcher = threading.Thread(target=watch, args=(server,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(_STOP_SECONDS)


def _answers(address: str) -> bool:
    try:
        return httpx.get(f"{address}/health", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
