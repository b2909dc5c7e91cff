"""The dataset of measured moves: what other inlining decisions save in each training program, on each target."""

import dataclasses
import random
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import STOCK_LINK, compile_all
from benchmarks.targets import CORTEX_M, RISC_V, X86_64, Target
from benchmarks.training_projects import MORE_PROGRAMS, PROGRAMS
from trimtab.build.link_units import LinkUnit
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.collect.collector import Collector
from trimtab.collect.episode import Episode
from trimtab.collect.link_requests import MeasureLink
from trimtab.collect.trial import LINK, Detail, Trial
from trimtab.runtime.files import write_atomically
from trimtab.searches.inlining.attribution import attribute_in_link
from trimtab.searches.inlining.inputs import Inputs
from trimtab.searches.inlining.lessons import from_savings
from trimtab.searches.inlining.memory import Memory
from trimtab.searches.inlining.moves import Move, list_moves
from trimtab.searches.inlining.trials import pack, settle, winners

_FOR_BARE_METAL = (
    *("CRFsuite", "Zopfli", "stb_vorbis", "PPMd", "libsodium", "cmark-gfm"),
    *("Kiwi", "Clipper", "tinyobjloader", "LodePNG", "RapidFuzz"),
)
"""Those that need no more than newlib's headers."""
_ROUNDS = 3
_BYTES_TO_LINK, _FEWEST_TRIALS, _MOST_TRIALS = 600_000, 2, 6
"""In a round. A larger program measures more moves in each link, so it gets fewer links."""
_HOPELESS = -60
"""In bytes, by rule of thumb."""


class Subject(NamedTuple):
    project: Project
    target: Target

    @property
    def name(self) -> str:
        return f"{self.project.name}-{self.target.name}"

    def build(self, folder: Path, *more_sources: Path) -> LinkUnit:
        """With the link options that a run would choose, unless the folder already has it. It may lack symbols."""
        project, target, replica = self.project, self.target, folder / f"{self.name}.tar"
        if not (folder / project.name).exists():
            write_atomically(folder / "version.h", b"")  # which libsodium's configure would write
            if not target.is_hosted:
                kept = project.libraries.replace("--export-dynamic-symbol", "--undefined-glob")
                project = dataclasses.replace(project, libraries=f"{kept} -nostdlib -Wl,--no-gc-sections,-e,main")
            link = f"{STOCK_LINK} {' '.join(target.flags)} -Wl,--unresolved-symbols=ignore-all,--reproduce={replica}"
            flags = *target.flags, *target.cxx_headers(), f"-I{folder}", "-flto", "-fno-sized-deallocation"
            command = project.with_flags(*flags, link=f"{link} -w -Wl,--no-warnings").write_makefile(
                folder, usable_clang(), *more_sources, launcher=""
            )
            subprocess.run(command, shell=True, check=True)
        return target.unit_of(replica, is_cxx=not all(name.endswith(".c") for name in project.files()))


SUBJECTS = [
    Subject(project, target)
    for target in (X86_64, CORTEX_M, RISC_V)
    for project in (*PROGRAMS, *MORE_PROGRAMS)
    if target.is_hosted or project.name in _FOR_BARE_METAL
]


def measured_moves(subject: Subject, unit: LinkUnit, collector: Collector) -> Iterator[Episode]:
    """One episode a round. Each round starts from the winners of the last, as a search would."""
    advice, memory = subject.target.settings(unit).likely(), Memory()
    for number in range(_ROUNDS):
        (traced,) = compile_all(collector, [MeasureLink(unit, advice, Detail.WHOLE)])
        moves = memory.worth_trying(list_moves(traced.parts, [LINK], None))
        gains = _measure(unit, traced, _drawn(moves, seed=number), collector)
        if not gains:
            return
        inputs = Inputs(traced.parts[LINK].episode, traced.parts.image, subject.target.machine, memory.history)
        yield from_savings(subject.name, gains, inputs)
        memory.learn(gains)
        memory.mark(dict.fromkeys(winners(gains), 0))
        advice = dataclasses.replace(
            advice, sites=settle(winners(gains), traced.parts.compiles).get(LINK, advice.sites)
        )


def _drawn(moves: list[Move], seed: int) -> list[Move]:
    """By chance, but more often those that could win much. To choose by a model would hide what it gets wrong."""
    chance = random.Random(seed)
    for move in moves:
        weight = 1 + (move.kind == "callee") + 2 * (move.decisive and move.estimate > _HOPELESS)
        move.expected = chance.random() * weight * (2 + len(move.atoms))  # which `pack` divides by
    return moves


def _measure(unit: LinkUnit, traced: Trial, moves: Sequence[Move], collector: Collector) -> dict[Move, float]:
    code = sum(atom.code for atom in traced.parts.image.live.values())
    sets = pack(moves, min(max(_BYTES_TO_LINK // code, _FEWEST_TRIALS), _MOST_TRIALS), {LINK: 1.0})
    advice = (dataclasses.replace(traced.advice, sites=settle(one.moves, traced.parts.compiles)[LINK]) for one in sets)
    trials = compile_all(collector, [MeasureLink(unit, own, Detail.ATOMS) for own in advice])
    gains: dict[Move, float] = {}
    for one, trial in zip(sets, trials, strict=True):
        gains |= attribute_in_link(one.moves, traced.parts.image, trial.parts.image)
    return gains
