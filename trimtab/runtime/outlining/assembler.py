"""Stand in for the assembler in one link, so that what GCC's LTO writes is outlined on its way there."""

from __future__ import annotations

import functools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import CompileError, first_error
from trimtab.runtime.account import say
from trimtab.runtime.outlining.outliner import outlined
from trimtab.runtime.outlining.verifier import Fault, verify

_FROM_LTO = b'\t.file\t"<artificial>"\n'
_START = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import main; main(*sys.argv[2:])"


class Outliner(NamedTuple):
    assembler: str
    """The real one."""
    left_alone: Sequence[str] = ()
    """Functions, by their names in the source."""

    def installed_in(self, folder: Path) -> str:
        """Gives the flag with which GCC finds it there."""
        job, script, packages = folder / "job.json", folder / "as", Path(__file__).resolve().parents[3]
        job.write_text(json.dumps(self))
        argv = [sys.executable, "-I", "-S", "-c", _START, str(packages), str(job)]
        script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'))
        script.chmod(0o700)
        return f"-B{folder}/"


def main(job: str, *arguments: str) -> None:
    """GCC names the output, and then the input unless it comes through a pipe."""
    outliner, after_output = Outliner(*json.loads(Path(job).read_text())), arguments.index("-o") + 2
    assembler, inputs = [outliner.assembler, *arguments[: after_output - 2]], arguments[after_output:]
    is_piped = inputs in ((), ("-",))
    text = sys.stdin.buffer.read() if is_piped else Path(inputs[-1]).read_bytes()
    if _FROM_LTO in text and len(inputs) <= 1:
        try:
            Path(arguments[after_output - 1]).write_bytes(_object_of(os.fsdecode(text), assembler, outliner))
            return
        except (CompileError, Fault) as error:
            say(f"warning: the outliner's work is left out, as {error}.")
    sys.exit(subprocess.run([outliner.assembler, *arguments], input=text if is_piped else None).returncode)


def assembled(assembler: Sequence[str], text: str) -> bytes:
    """The assembler reads its standard input. Raises CompileError."""
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, "outlined.o")
        done = subprocess.run([*assembler, "-o", output], input=os.fsencode(text), capture_output=True)
        if done.returncode:
            raise CompileError(first_error(os.fsdecode(done.stderr)))
        return output.read_bytes()


def _object_of(assembly: str, assembler: Sequence[str], outliner: Outliner) -> bytes:
    smaller = outlined(assembly, functools.partial(assembled, assembler), outliner.left_alone)
    if smaller != assembly:
        verify(assembly, smaller)
    return assembled(assembler, smaller)
