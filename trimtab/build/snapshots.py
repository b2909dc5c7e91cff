"""Keep the programs and flash files of several builds, so that they can take turns in the user's tree."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from trimtab.runtime.files import digest, write_atomically

Snapshot = Mapping[Path, Path]
"""The copy of each file."""


def take(files: Iterable[Path], store: Path) -> Snapshot:
    """Files with the same content share a copy."""
    store.mkdir(exist_ok=True)
    copies = {file: store / digest(file.read_bytes()) for file in files if file.is_file()}
    for file, copy in copies.items():
        if not copy.exists():
            shutil.copy(file, copy)
    return copies


def put_in_place(snapshot: Snapshot) -> None:
    for file, copy in snapshot.items():
        content = copy.read_bytes()
        if not (file.is_file() and file.read_bytes() == content):
            write_atomically(file, content)
            shutil.copymode(copy, file)
