"""The advice for an LTO link that no run has seen. It was learnt on other programs of the same kind."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Cautious, Default
from trimtab.runtime.builds.lto_inputs import LtoProgram, lto_program
from trimtab.runtime.code_generation import WITH_FRAME_POINTER, CodeGeneration, can_be_named
from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.links import has_linker_script, input_files, is_link, linker_words
from trimtab.runtime.commands.steps import sources
from trimtab.runtime.elf import Elf
from trimtab.runtime.files import read_json, write_json
from trimtab.runtime.inference import LINK_POLICY, LINK_PROFILES
from trimtab.runtime.unwind_records import unwind_bytes

# A function that is exported stays after its last call has been inlined, and the policy cannot tell.
_EXPORTS = r"--?shared|-Bshareable|-rdynamic|-E|--?export-dynamic|--?dynamic-list.*"
_STEERS_LTO = r"--?mllvm.*|--?lto-.*|--?plugin-opt.*|-f(sanitize|profile|cs-profile|fat-lto|unified-lto).*"
_HIDES_OPTIONS, _WRAPS = r"@.*", r"--?wrap.*"
_NOT_LEARNT = re.compile(f"{_EXPORTS}|{_STEERS_LTO}|{_HIDES_OPTIONS}|{_WRAPS}")
_SHORT_UNWIND_RECORD = 32
"""In bytes, and about that of a function with a frame pointer. From 28 to 40, the training programs gain alike."""


@dataclasses.dataclass(frozen=True)
class Profile:
    """What made no training program of one kind larger."""

    options: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    has_frame_pointer: bool = False
    has_policy: bool = False

    def advice(self, program: LtoProgram) -> Advice:
        attributes = {WITH_FRAME_POINTER: tuple(filter(can_be_named, program.functions))}
        generation = CodeGeneration(self.options, self.passes, attributes if self.has_frame_pointer else {})
        return Advice(inlining=Cautious(LINK_POLICY) if self.has_policy else Default(), generation=generation)


def read_profiles() -> dict[str, Profile]:
    """By the kind of program."""
    return {
        kind: Profile(**stored | {"options": tuple(stored["options"]), "passes": tuple(stored["passes"])})
        for kind, stored in read_json(LINK_PROFILES).items()
    }


def write_profiles(profiles: Mapping[str, Profile]) -> None:
    write_json(LINK_PROFILES, {kind: dataclasses.asdict(profile) for kind, profile in profiles.items()})


class ShippedLink(NamedTuple):
    program: LtoProgram
    profile: Profile

    def advice(self, plain: Elf) -> Advice:
        """A frame pointer costs code, so it goes only where the plain program's unwind record is long, or unknown."""
        short = {name for name, size in unwind_bytes(plain).items() if size <= _SHORT_UNWIND_RECORD}
        others = tuple(name for name in self.program.functions if name not in short)
        return self.profile.advice(self.program._replace(functions=others))


def is_of_a_learnt_kind(link: Command) -> bool:
    """As far as its command shows."""
    return not (has_linker_script(link) or any(map(_NOT_LEARNT.fullmatch, linker_words(link))))


def shipped_link(command: Command) -> ShippedLink | None:
    """For a command that names lld. None if it is to stay as it is."""
    if not is_link(command) or sources(command) or not is_of_a_learnt_kind(command):
        return None
    if command.last(r"-O.*") in ("-O0", "-O1", "-Og"):
        return None
    program = lto_program(input_files(command))
    profile = read_profiles().get(program.kind) if program else None
    return ShippedLink(program, profile) if program and profile else None
