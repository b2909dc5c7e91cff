"""Spare the builds of one run the compiles that an earlier one made, so that trying a link option costs little."""

import dataclasses
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from trimtab.runtime.builds.journal import Outcome
from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.files import digest, read_json, write_atomically, write_json

_DEPENDENCY_OPTION = re.compile(r"-(Wp,-)?M(?!J).*")
_UNSEEN_INPUT = (b".incbin", b".include", b"\nimport ", b"\nexport ")

Compile = Callable[[], tuple[int, Outcome]]


def _is_cacheable(command: Command) -> bool:
    """Whether all its input shows in the preprocessed source, and preprocessing writes all its side files."""
    has_side_files = not all(map(_DEPENDENCY_OPTION.fullmatch, command.having(Trait.SIDE_FILE)))
    return bool(command.output) and not (has_side_files or command.having(Trait.READS_FILE | Trait.NAMED_AFTER_OUTPUT))


def through_cache(
    folder: Path, argv: Sequence[str], command: Command, advice: Sequence[Path], compile_anew: Compile
) -> tuple[int, Outcome]:
    """`argv` has its rule's flags, and `advice` lists the other files that the object depends on."""
    output = Path(command.object_path("."))
    # Preprocessing writes the dependency file. GCC would then name its target after the source.
    target = ["-MQ", str(command.output)] if command.last(r"-MM?D") and not command.last(r"-M[TQ].*") else []
    if not _is_cacheable(command) or subprocess.run([*argv, *target, "-E", "-w"], capture_output=True).returncode:
        return compile_anew()
    preprocessed = output.read_bytes()
    output.unlink()
    if any(sign in preprocessed for sign in _UNSEEN_INPUT):
        return compile_anew()
    kept = folder / digest(*argv, str(Path.cwd()), preprocessed, *(path.read_bytes() for path in advice))
    if kept.exists():
        shutil.copyfile(kept, output)
        return 0, Outcome(**read_json(kept.with_suffix(".json")))
    status, outcome = compile_anew()
    if status == 0 and not outcome.has_failed:
        write_json(kept.with_suffix(".json"), dataclasses.asdict(outcome))
        write_atomically(kept, output.read_bytes())
    return status, outcome
