"""Link and check a program with the user's commands, and measure it."""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from trimtab.errors import first_error
from trimtab.toolchain.process import run


class Rejected(Exception):
    """The program did not link, or did not pass its check."""


class TimedOut(Rejected):
    """The link or the check was stopped."""


def loadable_size(path: Path) -> int:
    """The bytes of an ELF file's allocated sections that occupy file space."""
    with path.open("rb") as stream:
        return sum(
            section["sh_size"]
            for section in ELFFile(stream).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
        )


def defined_symbols(path: Path, table: str) -> set[str]:
    """The names that `.symtab` or `.dynsym` defines. Empty if the file has no such table."""
    with path.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(table)
        symbols = section.iter_symbols() if section else ()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}


@dataclasses.dataclass(frozen=True)
class Linker:
    link_command: str
    check_command: str | None
    directory: Path

    def link(self, objects: Sequence[Path], output: Path, time_limit: float) -> int:
        """Link, and return the program's size."""
        output.unlink(missing_ok=True)
        self._run("--link", self.link_command, objects, output, time_limit)
        try:
            return loadable_size(output)
        except FileNotFoundError:
            raise Rejected("the --link command wrote nothing to {output}") from None
        except ELFError:
            raise Rejected("the --link command wrote something other than an ELF file to {output}") from None

    def check(self, objects: Sequence[Path], output: Path, time_limit: float) -> None:
        if self.check_command:
            self._run("--check", self.check_command, objects, output, time_limit)

    def _run(self, option: str, command: str, objects: Sequence[Path], output: Path, limit: float) -> None:
        values = {"{objects}": shlex.join(map(str, objects)), "{output}": shlex.quote(str(output))}
        # The script is a file because one argument may hold only 128 KiB, too little for many objects.
        script = output.with_name(f"{option.lstrip('-')}.sh")
        script.write_text(re.sub(r"\{objects\}|\{output\}", lambda found: values[found[0]], command))
        try:
            status, printed = run(["/bin/sh", str(script)], limit, self.directory)
        except TimeoutError:
            raise TimedOut(f"the {option} command did not finish in {limit:.0f} s") from None
        if status != 0:
            cause = first_error(printed.replace(f"{script}: ", ""))
            raise Rejected(f"the {option} command exited with status {status} ({cause})")
