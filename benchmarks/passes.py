"""What choosing by function adds on top of settings and inlining, beside Nevergrad's best single pipeline."""

import argparse
import dataclasses
import functools
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from benchmarks.common import WORK, local_collector, print_table
from benchmarks.targets import CORTEX_M, X86_64, Target
from benchmarks.walks import walked
from trimtab.build.link_units import LinkUnit
from trimtab.build.projects import LUA
from trimtab.collect.budget import Budget
from trimtab.collect.flag_journal import Outcome
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.trial import LINK, Detail, Proposal, Trial
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.link import LinkInvocation, link_with
from trimtab.searches.flags.auto import nevergrad
from trimtab.searches.flags.settings_search import SettingsSearch
from trimtab.searches.flags.space import ABSENT, FlagSpace, Option, Point
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.policies import Policies
from trimtab.searches.search import Context, Search, drive
from trimtab.searches.space import generation_of
from trimtab.settings.choices import Problem

_INLINING_ROUNDS = 3


def _after_rounds(search: Search, best: Trial, trials: LinkTrials, rounds: int) -> Trial:
    measure = functools.partial(trials.measure, budget=Budget())
    for _ in range(rounds):
        best = drive(search.round(best, math.inf), measure) if search.has_ideas else best
    return drive(search.finish(best), measure) if search.finishing_round(best) else best


def _everything_else(context: Context, trials: LinkTrials) -> Trial:
    """Each known setting is tried, and then some rounds of inlining."""
    (best,) = trials.measure(Proposal([context.space.likely()]), Budget())
    best = _after_rounds(SettingsSearch(context), best, trials, rounds=len(context.space.known))
    return _after_rounds(CallSearch(context), best, trials, _INLINING_ROUNDS)


def _one_pipeline(target: Target, base: Trial, trials: LinkTrials, compiles: int) -> Advice:
    """Nevergrad chooses among the same tweaks, but gives each to all functions or to none."""
    tweaks, functions = target.tweaks(), [name for group in base.groups for name in group]

    def advice(point: Point) -> Advice:
        chosen = {tweak: [] if choice == ABSENT else functions for tweak, choice in zip(tweaks, point, strict=True)}
        shared = base.advice.generation
        generation = dataclasses.replace(generation_of(chosen), options=shared.options, passes=shared.passes)
        return dataclasses.replace(base.advice, generation=generation)

    def measure(points: Sequence[Point]) -> list[Outcome]:
        measured = trials.measure(Proposal(list(map(advice, points)), Detail.OUTLINED_FUNCTIONS), Budget())
        costs = (trial.functions.items() for trial in measured)
        return [Outcome(sum(cost.size for name, cost in own if OUTLINED not in name) or math.inf) for own in costs]

    space, start = FlagSpace(tuple(Option((tweak.text,), (0,)) for tweak in tweaks)), (ABSENT,) * len(tweaks)
    search = nevergrad(space, start, dict.fromkeys(range(len(tweaks)), (0,)), trials.width, seed=0)
    tried = [pair for batch in walked(search, measure, compiles) for pair in batch]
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
        trials = LinkTrials(unit, collector, folder)
        space = dataclasses.replace(
            target.settings(unit), listed=(), tweaks=target.tweaks(), inlined_parts=(LINK,), is_inlined_as_one=True
        )
        context = Context(space, trials, policies={Problem.INLINING: Policies(latest=Policy.load(PRETRAINED_POLICY))})
        base, compiles_before = _everything_else(context, trials), collector.compiles
        by_function = _after_rounds(TweakSearch(context), base, trials, rounds)
        compiles = collector.compiles - compiles_before
        for_all = _one_pipeline(target, base, trials, compiles)
    code, size = _code_and_size(unit, base.advice, argv, program)
    own_code = sum(atom.code for atom in set(base.parts[LINK].graph.symbols.values()))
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
