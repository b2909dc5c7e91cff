"""A training program's LTO link, and the lessons that flipping its decisions gives."""

import dataclasses
import random
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import STOCK_LINK, compile_all
from trimtab.build.link_units import LinkUnit
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.collect.collector import Collector
from trimtab.collect.compiled import Compiled
from trimtab.collect.episode import Episode
from trimtab.collect.link_requests import MeasureLink
from trimtab.collect.program import Program
from trimtab.collect.trial import LINK
from trimtab.objects.cost import Linkage
from trimtab.objects.linked import loadable_size
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.lto_inputs import LtoProgram, lto_program
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.probe import locate, probe_once
from trimtab.runtime.published import Query
from trimtab.runtime.questions.inlining import DEFAULT
from trimtab.searches.inlining import lessons
from trimtab.searches.inlining.attribution import attribute_in_link
from trimtab.searches.inlining.moves import Move, list_moves
from trimtab.searches.inlining.trials import pack, settle

_BYTES_TO_LINK = 1_200_000
"""In one round of a program. A larger one measures more moves in each link, so it gets fewer links."""
_FEWEST_TRIALS, _MOST_TRIALS = 2, 8
_CAUTION = 1.0
"""What the linker's own decision is taken to be worth, in bytes, so that it stands where nothing was measured."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingLink:
    unit: LinkUnit
    program: LtoProgram
    stock_bytes: int

    @classmethod
    def build(cls, project: Project, folder: Path, level: str = "-Oz", *more_sources: Path) -> "TrainingLink":
        """Unless the folder already has it."""
        clang, linked, replica = usable_clang(), folder / project.name, folder / "replica.tar"
        if not linked.exists():
            link = f"{STOCK_LINK} {level} -pthread -lm -Wl,--unresolved-symbols=ignore-all,--reproduce={replica}"
            with_lto = project.with_flags("-flto", level, link=link)
            command = with_lto.write_makefile(folder, clang, *more_sources, launcher="")
            subprocess.run(command, shell=True, check=True)
        program, slot = lto_program(sorted(folder.glob("*.o"))), probe_once(clang).default_slot
        lld = locate(subprocess.check_output([clang, "-print-prog-name=ld.lld"], text=True).strip())
        if not (program and slot and lld):
            raise SystemExit(f"The launcher would not advise the link of {project.name}.")
        unit = LinkUnit(
            name=folder.name,
            identity=folder.name,
            query=Query(source="", output=project.name, flags=(), compiler="", protections=()),
            compiler=probe_once(lld),
            is_cxx=program.is_cxx,
            files=(replica,),
            lto=Lto("full", slot, program.is_cxx),
        )
        return cls(unit, program, loadable_size(linked))

    def lessons(self, advice: Advice, traced: Compiled, collector: Collector, seed: int) -> list[Episode]:
        """Flip a random sample of the moves. Choosing by promise would hide the losers that look like winners."""
        name, chance = self.unit.name, random.Random(seed)
        program = Program({name: traced}, Linkage(frozenset()))
        moves = _for_whole_callees(list_moves(program, [name], Policy.load(PRETRAINED_POLICY)))
        for move in moves:
            move.expected = chance.random() * (2 + len(move.atoms))  # which `pack` divides by
        count = 2 * round(min(max(_BYTES_TO_LINK / self.stock_bytes, _FEWEST_TRIALS), _MOST_TRIALS) / 2)
        trials = pack(moves, count, {name: 1.0})
        requests = [
            MeasureLink(self.unit, dataclasses.replace(advice, sites=settle(trial.moves, program.compiles)[name]))
            for trial in trials
        ]
        gains: dict[Move, float] = {}
        for trial, measured in zip(trials, compile_all(collector, requests), strict=True):
            gains |= attribute_in_link(
                trial.moves, program.image, program.image_with({name: measured.parts[LINK].graph})
            )
        return [*lessons.from_effects(gains, program, [name]), _as_the_linker_would(traced.episode)]


def _for_whole_callees(moves: Sequence[Move]) -> list[Move]:
    """The widest move for each callee and action. A policy treats calls alike, and cannot make the others."""
    alike = defaultdict(list)
    for move in moves:
        alike[move.callee, move.action].append(move)
    return [max(same, key=lambda move: (move.kind == "callee", len(move.decisions))) for same in alike.values()]


def _as_the_linker_would(episode: Episode) -> Episode:
    weights = np.full(len(episode), _CAUTION, np.float32)
    return dataclasses.replace(episode, actions=episode.column(DEFAULT).astype(np.int8), extras={"weight": weights})
