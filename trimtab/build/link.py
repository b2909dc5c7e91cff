"""Link and check a program with the user's commands, and measure it."""

import contextlib
import dataclasses
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trimtab.errors import CompileError, TimedOut, UserError, first_error
from trimtab.objects.linked import loadable_size
from trimtab.runtime.files import write_log
from trimtab.runtime.process import run

FLASHING_SECONDS = 60.0
"""The check of an image may flash a board. It gets this much more time, and as much again once it is asked to end."""


class Rejected(Exception):
    """The program did not build, or did not pass its check."""


class Failed(Rejected):
    """A command ended with another status than 0."""

    def __init__(self, message: str, printed: str = "") -> None:
        super().__init__(message)
        self.printed = printed


class Hung(Rejected):
    """The build, the link or the check was stopped."""


@dataclasses.dataclass(frozen=True)
class Linker:
    link_command: str
    check_command: str | None
    directory: Path
    makes_image: bool = False

    def link(self, objects: Sequence[Path], output: Path, time_limit: float) -> int:
        """Link, and return the program's size."""
        output.unlink(missing_ok=True)
        self._run("--link", self.link_command, objects, output, time_limit)
        try:
            return loadable_size(output)
        except FileNotFoundError:
            raise Rejected("the --link command wrote nothing to {output}") from None
        except CompileError:
            raise Rejected("the --link command wrote something other than an ELF file to {output}") from None

    def check(self, objects: Sequence[Path], output: Path, time_limit: float) -> None:
        if self.check_command:
            with unchanged_by_the_check([output], "Let it work on a copy."):
                self._run("--check", self.check_command, objects, output, time_limit)

    def _run(self, option: str, command: str, objects: Sequence[Path], output: Path, limit: float) -> None:
        values = {"{objects}": shlex.join(map(str, objects)), "{output}": shlex.quote(str(output))}
        filled = re.sub(r"\{objects\}|\{output\}", lambda found: values[found[0]], command)
        script = output.with_name(f"{option.lstrip('-')}.sh")
        run_script(option, filled, script, self.directory, limit, may_flash=self.makes_image and option == "--check")


@contextlib.contextmanager
def unchanged_by_the_check(
    programs: Sequence[Path], fix: str, is_made_alike: Callable[[Path], bool] = lambda _: False
) -> Iterator[None]:
    """A check that passes on other bytes than those to be published shows nothing. Raises UserError."""
    before = [program.read_bytes() for program in programs]
    yield
    for program, content in zip(programs, before, strict=True):
        if not (program.is_file() and (program.read_bytes() == content or is_made_alike(program))):
            raise UserError(
                f"The --check command changes or deletes {program.name}, so it does not test what would be published."
                f"\n{fix}"
            )


def run_script(
    option: str,
    command: str,
    script: Path,
    directory: Path,
    limit: float,
    *,
    may_flash: bool = False,
    pass_fds: Sequence[int] = (),
) -> str:
    """Run the user's shell command, and give what it prints. Raises Rejected.

    It goes into a file, as one argument may hold only 128 KiB.
    """
    script.write_text(command)
    grace_seconds = FLASHING_SECONDS if may_flash else 0
    limit += grace_seconds
    try:
        status, printed = run(["/bin/sh", str(script)], limit, directory, grace_seconds, pass_fds)
    except TimedOut:
        raise Hung(f"the {option} command did not finish in {limit:.0f} s") from None
    if status != 0:
        cause = first_error(printed.replace(f"{script}: ", ""))
        log = write_log(option.lstrip("-"), printed)
        raise Failed(f"the {option} command exited with status {status} ({cause}); its output is in {log}", printed)
    return printed
