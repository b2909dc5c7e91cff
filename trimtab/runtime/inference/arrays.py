"""The versioned .npz files in which policies and encoders are kept."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.errors import Damaged, UserError
from trimtab.runtime.files import write_atomically


def save_arrays(path: Path, version: int, *numbered: Any, **named: Any) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *numbered, format=version, **named)
    write_atomically(path, buffer.getvalue())


@contextlib.contextmanager
def stored_arrays(path: Path, version: int, what: str, fix: str = "") -> Iterator[Mapping[str, Any]]:
    """Whatever is wrong with the file, or with the arrays that the block takes from it, becomes a UserError."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            if stored["format"] != version:
                raise UserError(f"The {what} {path} has format {stored['format']}, and this trimtab reads {version}.")
            yield stored
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise Damaged(f"Cannot use the {what} {path}: {error}. {fix}".rstrip()) from error
