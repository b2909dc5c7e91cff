"""What choosing by function adds on top of settings and inlining, beside Nevergrad's best single pipeline."""

import argparse
import dataclasses
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from benchmarks.common import WORK, compile_all, local_collector, print_table
from benchmarks.targets import CORTEX_M, X86_64, Target
from trimtab.build.link_units import InlinedLink, LinkUnit
from trimtab.build.projects import LUA
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import InlineLink, Measured, MeasureLink, MeasureLinkFunctions
from trimtab.optimizers.code_generation.search import GenerationSearch
from trimtab.optimizers.flags.auto import nevergrad
from trimtab.optimizers.flags.searches import drive
from trimtab.optimizers.flags.space import ABSENT, Option, Outcome, Point, Space
from trimtab.optimizers.inlining.link_search import LinkSearch, departures
from trimtab.optimizers.passes.link_search import LinkPassSearch
from trimtab.optimizers.passes.tweaks import generation_of
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.link import LinkInvocation, link_with

_INLINING_ROUNDS = 3


def _everything_else(target: Target, unit: LinkUnit, collector: Collector, folder: Path) -> Measured:
    """Each known setting is tried, and then some rounds of inlining."""
    space = dataclasses.replace(target.settings(unit), listed=())
    settings = GenerationSearch(unit, space, collector)
    (best,) = compile_all(collector, [MeasureLink(unit, Advice(generation=space.likely()))])
    while settings.can_go_on(Budget()):
        best = settings.round(best, Budget())
    inlining = LinkSearch(unit, collector, folder / "memory.npz", Policy.load(PRETRAINED_POLICY), seed=0)
    program = inlining.start([best.advice], Budget())
    assert program
    for number in range(_INLINING_ROUNDS):
        program = inlining.round(number, program, Budget())
    return Measured(Advice(sites=departures(program), generation=inlining.generation), program[unit.name].graph)


def _one_pipeline(
    target: Target, unit: LinkUnit, base: Measured, collector: Collector, compiles: int, folder: Path
) -> Advice:
    """Nevergrad chooses among the same tweaks, but gives each to all functions or to none."""
    (folder / "inlined.bc").write_bytes(*compile_all(collector, [InlineLink(unit, base.advice, True)]))
    inlined, tweaks = InlinedLink.of(unit, folder / "inlined.bc"), target.tweaks()
    functions = list(base.graph.functions())

    def advice(point: Point) -> Advice:
        chosen = {tweak: [] if choice == ABSENT else functions for tweak, choice in zip(tweaks, point, strict=True)}
        shared = base.advice.generation
        generation = dataclasses.replace(generation_of(chosen), options=shared.options, passes=shared.passes)
        return dataclasses.replace(base.advice, generation=generation)

    def measure(points: Sequence[Point]) -> list[Outcome]:
        requests = [MeasureLinkFunctions(inlined, advice(point), outlines=True) for point in points]
        answers = collector.collect("", requests, Budget(), expendable=True).answers
        costs = (answers.get(request, {}).items() for request in requests)
        return [Outcome(sum(cost.size for name, cost in own if OUTLINED not in name) or math.inf) for own in costs]

    space, start = Space(tuple(Option((tweak.text,), (0,)) for tweak in tweaks)), (ABSENT,) * len(tweaks)
    search = nevergrad(space, start, dict.fromkeys(range(len(tweaks)), (0,)), collector.workers.size, seed=0)
    tried = [pair for batch in drive(search, measure, compiles) for pair in batch]
    return advice(min(tried, key=lambda pair: pair[1].size)[0])


def _code_and_size(unit: LinkUnit, advice: Advice, argv: Sequence[str], program: Path) -> tuple[int, int]:
    if link_with(unit.lto.advised(advice), LinkInvocation(argv, False, 600)).transcript.status:
        raise SystemExit(f"The link for {unit.name} failed.")
    with program.open("rb") as stream:
        loaded = [s for s in ELFFile(stream).iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    code = sum(section["sh_size"] for section in loaded if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)
    return code, sum(section["sh_size"] for section in loaded if section["sh_type"] != "SHT_NOBITS")


def measure(target: Target, rounds: int) -> list[list[str]]:
    folder = WORK / "passes" / target.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    objects, program = [folder / f"{Path(name).stem}.o" for name in LUA.files()], folder / "lua"
    for name, path in zip(LUA.files(), objects, strict=True):
        target.compile(LUA.fetch() / name, path, "-DNDEBUG")
    argv = target.link_command(objects, program)
    unit = target.link_plainly(argv, folder / "replica.tar")
    with local_collector() as collector:
        base = _everything_else(target, unit, collector, folder)
        search, compiles_before = LinkPassSearch(unit, target.tweaks(), collector, folder), collector.compiles
        search.open_on(base, 0, Budget())
        for _ in range(rounds):
            search.round(Budget())
        by_function, compiles = search.link(base, Budget()), collector.compiles - compiles_before
        assert by_function
        for_all = _one_pipeline(target, unit, base, collector, compiles, folder)
    code, size = _code_and_size(unit, base.advice, argv, program)
    own_code = sum(atom.code for atom in set(base.graph.symbols.values()))
    rows = []
    for name, advice in (("one pipeline", for_all), ("by function", by_function.advice)):
        new_code, new_size = _code_and_size(unit, advice, argv, program)
        changes = (f"{change:+,} ({change / own_code:+.1%})" for change in (new_code - code, new_size - size))
        rows.append([target.name, f"{own_code:,}", name, str(compiles), *changes])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="of the search by function")
    rounds = parser.parse_args().rounds
    rows = [row for target in (X86_64, CORTEX_M) for row in measure(target, rounds)]
    print_table(["target", "Lua's own code", "choice", "compiles", "code", "linked bytes"], rows)


if __name__ == "__main__":
    main()
