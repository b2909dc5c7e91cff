"""Keep the programs and flash files of several builds, so that they can take turns in the user's tree."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from trimtab.build.janitor import holds_a_program
from trimtab.errors import UserError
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
    """Raises UserError sooner than write over what no build has made."""
    for file, copy in snapshot.items():
        present = copy.with_name(digest(file.read_bytes())) if file.is_file() else None
        if present and not (present.exists() or holds_a_program(file)):
            raise UserError(f"{file} was changed during the run, though the build makes it too. Run again.")
        if present != copy:
            write_atomically(file, copy.read_bytes())
            shutil.copymode(copy, file)


@contextlib.contextmanager
def out_of_sight(files: Iterable[Path]) -> Iterator[None]:
    """They keep their folders, under other names."""
    with contextlib.ExitStack() as stack:
        for file in filter(Path.is_file, files):
            stack.callback(file.rename(f"{file}.trimtab-aside").replace, file)
        yield
