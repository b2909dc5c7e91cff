"""What may be tried on one link. None of it changes what a program means, its ABI, its tail calls or its hardening."""

import dataclasses
import re
from typing import NamedTuple

from trimtab.build.link_units import LinkUnit
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.process import run

_TIME_LIMIT = 30
_NO_JUMP_TABLES = "no-jump-tables=true"


class Setting(NamedTuple):
    text: str
    """An option of LLVM's if it starts with a dash, and otherwise a pass."""
    is_likely: bool = False
    """The likely ones are first tried all together."""
    needs_check: bool = False
    """It runs code that LLVM leaves off by default, and that has therefore seen less testing."""

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-")


# What is likely, and the order of the rest, come from single trials on CRFsuite, cmark-gfm and Google Benchmark.
SETTINGS = (
    Setting("cgscc(argpromotion)"),
    Setting("-disable-machine-cse"),
    Setting("-disable-machine-sink"),
    Setting("function(speculative-execution)"),
    Setting("-enable-shrink-wrap=false"),
    Setting("-pre-RA-sched=list-burr"),
    Setting("-greedy-reverse-local-assignment"),
    Setting("-join-splitedges"),
    Setting("-misched-prera-direction=topdown"),
    Setting("-optsize-jump-table-density=70"),
    Setting("-tail-merge-size=1"),
    Setting("-regalloc-csr-first-time-cost=100"),
    Setting("function(loop(loop-rotate),simplifycfg)", is_likely=True),
    Setting("-min-jump-table-entries=8", is_likely=True),
    Setting("-disable-lsr", is_likely=True),
    Setting("-disable-machine-licm", is_likely=True),
    Setting("-split-spill-mode=size", is_likely=True),
    Setting("rel-lookup-table-converter", is_likely=True),
    Setting("-apply-ext-tsp-for-size", is_likely=True, needs_check=True),
)


@dataclasses.dataclass(frozen=True)
class Space:
    """With no fields given, nothing may be tried."""

    settings: tuple[Setting, ...] = ()
    attributes: tuple[str, ...] = ()

    def likely(self) -> CodeGeneration:
        return self._with({setting.text for setting in self.settings if setting.is_likely}, CodeGeneration())

    def flipped(self, generation: CodeGeneration, setting: Setting) -> CodeGeneration:
        return self._with({*generation.options, *generation.passes} ^ {setting.text}, generation)

    def within(self, generation: CodeGeneration) -> CodeGeneration:
        """Without what an earlier run could use and this one cannot."""
        return self._with({*generation.options, *generation.passes}, generation)

    def _with(self, texts: set[str], generation: CodeGeneration) -> CodeGeneration:
        chosen = [setting for setting in self.settings if setting.text in texts]
        return CodeGeneration(
            options=tuple(setting.text for setting in chosen if setting.is_option),
            passes=tuple(setting.text for setting in chosen if not setting.is_option),
            attributes={name: generation.attributes[name] for name in self.attributes if name in generation.attributes},
        )


def space_of(unit: LinkUnit, frame_pointer: str | None, *, has_check: bool) -> Space:
    """`frame_pointer` is the attribute that reverses the compiles' choice for a function, if that may be done.

    ThinLTO keeps its own pipeline, so it gets no passes, and no attributes, which a pass sets.
    """
    listed = run([unit.compiler.path, "-mllvm", "-help-list-hidden"], _TIME_LIMIT).output
    open_to_us = set(re.findall(r"^\s*-?(-[\w-]+)", listed, re.MULTILINE)) - unit.own_llvm_options()
    takes_passes = unit.lto.kind == "full"

    def is_usable(setting: Setting) -> bool:
        is_taken = setting.text.partition("=")[0] in open_to_us if setting.is_option else takes_passes
        return is_taken and (has_check or not setting.needs_check)

    attributes = tuple(filter(None, (frame_pointer, _NO_JUMP_TABLES))) if takes_passes else ()
    return Space(tuple(filter(is_usable, SETTINGS)), attributes)
