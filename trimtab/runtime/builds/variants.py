"""Where a compile leaves its variant for the link.

Under --build, the object in the user's tree is always the plain one, so archives, side files and other links are as
they would be without trimtab. The *variant* is the same source compiled with the result's advice. A link finds it
by the plain object's content, together with a record of what the source showed.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trimtab import toolchains
from trimtab.errors import UserError
from trimtab.runtime.commands.command import Command
from trimtab.runtime.files import cache_folder, digest, read_json, write_atomically, write_json
from trimtab.runtime.probe import Compiler
from trimtab.runtime.safeguards.kept import Kept

ADVISED_IN_PLACE = "advised in place"
"""Stands for a result in the records of objects that have advice themselves. Their `argv` gives the plain object."""
_DAY = 86400
_DAYS_KEPT, _MOST_BYTES = 60, 5 << 30


@dataclasses.dataclass(frozen=True)
class Record:
    """What a link must know of one compile."""

    source: str
    argv: Sequence[str]
    """With an output added, it gives the plain object, and writes no other file."""
    directory: str
    output: str
    """The real path of the plain object."""
    pins: Sequence[str] = ()
    """The flags that any variant gets, so that its others change no more than they should."""
    reads: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The digest of each file of the program's own that it read, by absolute path. Only a run's recording has them."""
    source_digest: str | None = None
    family: str = toolchains.OTHER.name
    has_own_lto: bool = False
    optimisation: str = ""
    target: str = ""
    not_carried: Sequence[Sequence[str]] = ()
    """Its options that an LTO object would lose."""
    has_section_flags: bool = False
    is_hardened: bool = False
    reasons: Sequence[Kept] = ()
    """For keeping it, as far as it shows them by itself."""
    has_marks: bool = False
    marked: Sequence[str] | None = None
    """The symbols that have them, if the compiler has told. Otherwise any may."""
    pins_its_placed_code: bool = False
    """Whether it has code in a section of the user's naming, and its pins keep that from being inlined."""
    has_own_allocator: bool = False
    enables_floating_point: bool = False
    uses_exceptions: bool = False
    uses_rtti: bool = False
    """Both by its own text."""
    has_unoptimised_functions: bool = False
    reads_otherwise_for_size: bool = False
    """Whether its own text tests a macro that a level for size would change."""
    names_in_assembly: Sequence[str] = ()
    library_calls: Sequence[str] = ()
    has_settled_printing: bool = False
    """Whether no flags, and no LTO, change which of the library's functions it prints with."""
    native: str | None = None
    """If the plain object is for LTO, the name of the file that has it as machine code."""
    variant: str | None = None
    """The name of its file."""
    flags: Sequence[str] = ()
    """The variant's."""
    left_out: Sequence[str] = ()
    """The flags of its rule that the table of changes does not admit."""
    is_of_another_build: bool = False
    """Whether its compiler or its options are not those of its rule."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Record:
        return dataclasses.replace(cls(**stored), reasons=[Kept(*one) for one in stored["reasons"]])

    @property
    def toolchain(self) -> toolchains.Toolchain:
        return toolchains.BY_NAME[self.family]

    @property
    def variant_is_for_lto(self) -> bool:
        choices = [flag for flag in self.flags if flag.startswith("-flto") or flag == "-fno-lto"]
        return choices[-1] != "-fno-lto" if choices else self.has_own_lto


class PartialInput(NamedTuple):
    """An object that went into a partial link."""

    name: str
    """Of the file that has a copy."""
    path: str


@dataclasses.dataclass(frozen=True)
class Variants:
    folder: Path
    result: str
    """The identity of the result that they are for."""

    @classmethod
    def of_this_user(cls, result: str) -> Variants:
        """A container's user may have no home to write in."""
        try:
            (folder := cache_folder() / "variants").mkdir(0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return cls(folder, result)
        except (OSError, RuntimeError):
            pass
        (folder := Path(tempfile.gettempdir(), f"trimtab-variants-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid() or folder.is_symlink():
            raise UserError(f"{folder} is another user's. Set XDG_CACHE_HOME to a folder of your own")
        return cls(folder, result)

    def _records_of(self, plain_object: bytes) -> Path:
        """Other texts can give the same plain object and another variant, so the folder has a file for each output."""
        return self.folder / f"{digest(self.result, plain_object)}.records"

    def add(self, content: bytes) -> str:
        """Gives the file's name, which a record can hold."""
        write_atomically(self.folder / digest(content), content)
        return digest(content)

    def put(self, plain_object: bytes, record: Record) -> list[Path]:
        """Gives the record's file, and those that it names."""
        write_json(path := self._records_of(plain_object) / digest(record.output), dataclasses.asdict(record))
        return [path, *(self.folder / name for name in (record.native, record.variant) if name)]

    def put_parts(self, joined: bytes, parts: Sequence[PartialInput]) -> None:
        write_json(self.folder / f"{digest(joined)}.parts", parts)

    def parts_of(self, joined: bytes) -> Sequence[PartialInput]:
        """Empty unless a partial link made this object, and the copies of all its parts are whole."""
        listing = self.folder / f"{digest(joined)}.parts"
        try:
            parts = [PartialInput(*stored) for stored in read_json(listing)]
            for used in (listing, *(self.folder / part.name for part in parts)):
                os.utime(used)
            return parts if all(digest(self.read(part.name)) == part.name for part in parts) else ()
        except (UserError, OSError, TypeError):
            return ()

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def record_of(self, plain_object: bytes, found_in: Path, *, is_member: bool) -> Record | None:
        """`found_in` is the object's path, or its archive's. None unless the record is whole, and so are its files."""
        try:
            folder, place = self._records_of(plain_object), os.path.realpath(found_in)
            paths = [own] if (own := folder / digest(place)).exists() else folder.glob("[!.]*")
            records = {path: Record.from_json(read_json(path)) for path in paths}
            path = max(records, key=lambda path: (_nearness(records[path].output, place), path.stat().st_mtime))
            record = records[path]
            is_anothers = not is_member and record.output != place and Path(record.output).exists()
            if is_anothers or record.source_digest not in (
                None,
                digest_of_source(record.source) or record.source_digest,
            ):
                return None
            names = list(filter(None, (record.native, record.variant)))
            for used in (path, *(self.folder / name for name in names)):
                os.utime(used)
            return record if all(digest(self.read(name)) == name for name in names) else None
        except (UserError, OSError, KeyError, TypeError, ValueError):
            return None

    def prune(self) -> None:
        """Once a day, delete what no link has used for long, and then the oldest until the rest is small enough."""
        stamp, now = self.folder / ".pruned", time.time()
        with contextlib.suppress(OSError):  # another link may be at it too
            if not (stamp.exists() and now - stamp.stat().st_mtime < _DAY):
                stamp.touch()
                room = _MOST_BYTES
                files = filter(Path.is_file, self.folder.rglob("[!.]*"))
                for path in sorted(files, key=lambda path: -path.stat().st_mtime):
                    room -= path.stat().st_size
                    if room < 0 or now - path.stat().st_mtime > _DAYS_KEPT * _DAY:
                        path.unlink()
                        if path.parent != self.folder and not any(path.parent.iterdir()):
                            path.parent.rmdir()


def digest_of_source(source: str) -> str | None:
    """None if it is gone, as a generated one may be."""
    return digest(Path(source).read_bytes()) if Path(source).is_file() else None


def _nearness(output: str, place: str) -> int:
    return len(os.path.commonpath([output, place]))


def note_advised_object(command: Command, compiler: Compiler) -> None:
    """Its link may turn out to have a linker script, which can place a function that has a section of its own."""
    if command.last("-ffunction-sections"):
        argv = [compiler.path, *command.source_flags(), "-w", "-c", *command.inputs]
        variants = Variants.of_this_user(ADVISED_IN_PLACE)
        output = Path(command.object_path(".")).resolve()
        variants.put(output.read_bytes(), Record(command.inputs[0], argv, str(Path.cwd()), str(output)))
        variants.prune()
