"""The dataset of trials: what each changed about its unit, and what that gave."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

from trimtab.runtime.files import write_atomically


class Measurement(pydantic.BaseModel):
    unit: str
    """Its key, which changes with all that it is built from."""
    round: int
    search: str
    advice: str
    """A digest of it."""
    added: list[str]
    removed: list[str]
    """The changes by which it differs from the best advice at the time."""
    detail: str
    size_before: int
    size: int
    """If only functions were measured, the sum of their costs."""
    lack: int
    violation: str | None
    failure: str | None


def write_measurements(rows: Sequence[Measurement], out: Path) -> Path:
    """With no rows, there is no file."""
    if rows:
        buffer = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist([row.model_dump() for row in rows]), buffer, compression="zstd")
        write_atomically(out, buffer.getvalue().to_pybytes())
    return out


def read_measurements(files: Iterable[Path], unit: str) -> Iterator[Measurement]:
    """A damaged file costs only the time to measure again."""
    for path in files:
        with contextlib.suppress(pa.ArrowException, OSError, pydantic.ValidationError):
            yield from map(Measurement.model_validate, pq.read_table(path, filters=[("unit", "=", unit)]).to_pylist())
