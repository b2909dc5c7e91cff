"""Spare the builds of one run the compiles that an earlier one made, so that trying a link option costs little."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.files import digest, write_atomically

_DEPENDENCY_OPTION = re.compile(r"-(Wp,-)?M(?!J).*")
_UNSEEN_INPUT = (b".incbin", b".include", b"\nimport ", b"\nexport ")


def has_other_side_files(command: Command) -> bool:
    """Whether it writes any that preprocessing does not."""
    return not all(map(_DEPENDENCY_OPTION.fullmatch, command.having(Trait.SIDE_FILE)))


@dataclasses.dataclass(frozen=True)
class ObjectCache:
    """For the compiles of one source. With no fields given, it keeps nothing."""

    folder: Path | None = None
    source: str = ""
    """A digest of its preprocessed text."""

    @classmethod
    def of(cls, folder: Path | None, command: Command, preprocessed: bytes | None) -> ObjectCache:
        has_unseen_input = preprocessed is None or any(sign in preprocessed for sign in _UNSEEN_INPUT)
        if has_unseen_input or command.having(Trait.READS_FILE | Trait.NAMED_AFTER_OUTPUT):
            return cls()
        return cls(folder, digest(preprocessed or b"", str(Path.cwd())))

    def make(self, output: Path, inputs: Sequence[bytes | str], compile_anew: Callable[[], int]) -> int:
        """`inputs` are all that the object depends on, besides the source. Gives the status."""
        if self.folder is None:
            return compile_anew()
        kept = self.folder / digest(self.source, *inputs)
        with contextlib.suppress(FileNotFoundError):  # also if it is pruned just now
            os.utime(kept)
            output.unlink(missing_ok=True)
            shutil.copyfile(kept, output)
            return 0
        if (status := compile_anew()) == 0:
            write_atomically(kept, output.read_bytes())
        return status

    def prune(self, most_objects: int) -> None:
        """Those that have not been used for longest go."""
        with contextlib.suppress(FileNotFoundError):  # another worker is at it too
            kept = self.folder.glob("[!.]*") if self.folder else ()
            for path in sorted(kept, key=lambda path: path.stat().st_mtime)[:-most_objects]:
                path.unlink()
