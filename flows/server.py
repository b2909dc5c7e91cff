"""A Prefect server of our own on 127.0.0.1, which cannot outlive us."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import httpx

from trimtab.errors import UserError, first_error
from trimtab.toolchain.process import tethered

_START_SECONDS = 180
_STOP_SECONDS = 10

NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}
_SETTINGS = NO_TELEMETRY | {
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # Leases kept in memory are lost with the server, and a run that died with it would hold its slot for ever.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
}


@contextlib.contextmanager
def own_server(port: int, *, ui: bool) -> Iterator[str]:
    """Yields the API's address once it answers. Port 0 takes any free one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise UserError(f"Cannot listen on port {port}: {error.strerror}. Give another --port.") from error
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}/api"
    argv = [sys.executable, "-P", "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    environment = _SETTINGS | dict(os.environ) | {"PREFECT_API_URL": address}
    with (
        tempfile.TemporaryFile("w+") as log,
        tethered(
            [*argv, "--ui" if ui else "--no-ui"], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as server,
    ):
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(address):
            if server.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                cause = first_error("\n".join(log.read().splitlines()[-8:]))  # a traceback ends with its cause
                raise UserError(f"The Prefect server did not start: {cause}")
            time.sleep(0.2)
        try:
            yield address
        finally:
            stop(server, _STOP_SECONDS)


def stop(child: "subprocess.Popen[bytes]", patience: float) -> None:
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(patience)


def _answers(address: str) -> bool:
    try:
        return httpx.get(f"{address}/health", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
