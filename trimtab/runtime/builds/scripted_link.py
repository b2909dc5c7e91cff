"""A link with a script that its compiles could not know of. What the script places is compiled again, plainly."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trimtab.errors import UserError, first_error
from trimtab.runtime.account import PLAIN, Account
from trimtab.runtime.builds.link_step import link_plainly
from trimtab.runtime.builds.link_words import link_options
from trimtab.runtime.builds.linker_scripts import script_of
from trimtab.runtime.builds.linking import Linking
from trimtab.runtime.builds.loaded import LinkInputs, Loaded, read_native
from trimtab.runtime.builds.substitution import substitute
from trimtab.runtime.builds.variants import ADVISED_IN_PLACE, Variants
from trimtab.runtime.commands.command import Command, words_of
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import PATIENT_SECONDS, run
from trimtab.runtime.safeguards.placement import Script


def link_with_plain_objects(
    arguments: Sequence[str], command: Command, compiler: Compiler, account: Account
) -> int | None:
    """Gives the status, or None if the command is to be run as it is."""
    linking, options = Linking(command, compiler), link_options(arguments)
    script = Script(script_of(command, [compiler.path, *words_of(options)]), str(Path.cwd()))
    account.tell(PLAIN, "it has a linker script")
    if not script.names_sections:
        return None
    trace = link_plainly(linking, options).printed
    inputs = LinkInputs(options, os.fsdecode(trace), Variants.of_this_user(ADVISED_IN_PLACE), script)
    plain_objects = {one: _compiled_plainly(one) for one in inputs.objects if one.record}
    placed = {
        one: own for one, own in plain_objects.items() if (elf := read_native(own)) and script.placed_by_section(elf)
    }
    if all(own == one.content for one, own in placed.items()):
        return None
    opened = [archive for archive in inputs.archives.values() if any(one.path == archive.path for one in placed)]
    paths = {archive.path for archive in opened}
    contents = {one: placed.get(one, one.content) for one in inputs.objects if one in placed or one.path in paths}
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        substitution = substitute(options, contents, opened, Path(scratch))
        attempted = substitution.in_own_names(linking.in_place(substitution.options))
    attempted.show()
    return attempted.status


def _compiled_plainly(one: Loaded) -> bytes:
    assert one.record
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, "plain.o")
        status, printed = run([*one.record.argv, "-o", str(output)], PATIENT_SECONDS, one.record.directory)
        if status:
            raise UserError(f"{one.name} has advice, and cannot be compiled again without it: {first_error(printed)}")
        return output.read_bytes()
