"""The connection to a Dask cluster."""

import contextlib
from collections.abc import Iterator
from typing import Any

from trimtab.errors import UserError


@contextlib.contextmanager
def dask_client(address: str | None) -> Iterator[Any]:
    """None without an address.

    Shards stay Prefect tasks of this process and only their compiles travel, so the gate hears of each
    module as it finishes, and workers need no route to the Prefect server.
    """
    if not address:
        yield None
        return
    from prefect_dask.client import PrefectDaskClient

    try:
        client = PrefectDaskClient(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot reach the Dask scheduler at {address}. Check that `dask scheduler` runs there."
        ) from error
    with client:
        yield client
