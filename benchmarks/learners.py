"""What PPO, DQN and ES each add to the shipped policy for modules in the same time, on a program that none has seen."""

import argparse
import functools
import itertools
import random
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.common import WORK, local_collector, print_table
from benchmarks.training_projects import PROJECTS
from trimtab.build.projects import FASTTEXT, Project
from trimtab.build.source import Source
from trimtab.build.survey import usable_clang
from trimtab.build.units import Unit
from trimtab.build.vetting import Vetter
from trimtab.collect.budget import Budget
from trimtab.collect.cache import CompileCache
from trimtab.collect.collector import Collector
from trimtab.collect.compiled import Compiled
from trimtab.collect.module_advisor import ModuleAdvisor
from trimtab.collect.module_trials import ModuleTrials
from trimtab.collect.program import Program
from trimtab.collect.requests import Compile
from trimtab.collect.trial import Proposal, Trial
from trimtab.learning.evolution import Evolution
from trimtab.learning.trainer import Trainer
from trimtab.objects.cost import assume_linkage
from trimtab.pipeline.learner import EPISODE_STEPS
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Default, Explore, Greedy
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.searches import sampling
from trimtab.searches.inlining.credit import rewarded_by_decision
from trimtab.searches.inlining.evolving import evolve
from trimtab.searches.search import drive
from trimtab.settings.choices import Agent
from trimtab.settings.models import cores

_FOLDER = WORK / "learners"
_TRAINING = [project for project in PROJECTS if project.name in ("LevelDB", "OpenCC", "KenLM")]
_AGENTS = (Agent.PPO, Agent.DQN, Agent.ES)


class Modules:
    def __init__(self, project: Project, collector: Collector) -> None:
        build = Source(project.write_database(_FOLDER / project.name, usable_clang()))
        units = build.units(build.extract(_FOLDER / project.name / "corpus", jobs=cores(), time_limit=600)).values()
        named = [unit.changed(name=f"{project.name}/{unit.name}") for unit in units]
        self.units: dict[str, Unit] = {unit.name: unit for unit in named}
        self._collector = collector

    def compile(self, advisors: Mapping[str, Advisor]) -> dict[str, Compiled]:
        """Without those that fail, as clang now and then does when it is advised by chance."""
        requests = [Compile(self.units[name], Advice(inlining=advisor)) for name, advisor in advisors.items()]
        return self._collector.collect("", requests, Budget(), expendable=True).by_unit()

    def program(self, policy: Policy) -> Program:
        compiles = self.compile(dict.fromkeys(self.units, Greedy(policy)))
        if failed := self.units.keys() - compiles.keys():
            raise SystemExit(f"Compiles failed: {failed}")
        return Program(compiles, assume_linkage([compiled.graph for compiled in compiles.values()]))


def _by_sampling(agent: Agent, start: Policy, programs: Mapping[Modules, Program], seed: int) -> Iterator[Policy]:
    """The policy after each round. The projects take turns."""
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as checkpoints:
        trainer, policy = Trainer(Path(checkpoints), start), start
        for modules, reference in itertools.cycle(programs.items()):
            advisors = {
                name: Explore(policy, chance.getrandbits(32), sampling.epsilon(agent)) for name in modules.units
            }
            episodes = rewarded_by_decision(modules.compile(advisors), reference)
            trainer.train(agent, list(episodes.values()), EPISODE_STEPS, chance.getrandbits(32))
            yield (policy := trainer.body.export())


def _measure(trials: ModuleTrials, base: Trial, proposal: Proposal) -> list[Trial]:
    return trials.measure(proposal._replace(base=base), Budget())


def _by_evolution(
    start: Policy, programs: Mapping[Modules, Program], seed: int, collector: Collector
) -> Iterator[Policy]:
    episodes = [one.episode for program in programs.values() for one in program.compiles.values() if len(one.episode)]
    evolution, chance = Evolution(start, episodes), random.Random(seed)
    for modules, program in itertools.cycle(programs.items()):
        advisor, base = ModuleAdvisor(modules.units, Vetter(()), Default()), Trial.of(program)
        trials = ModuleTrials(advisor, collector, CompileCache(_FOLDER), _FOLDER)
        steps = evolve(evolution, trials.working(list(modules.units)), program, chance.getrandbits(32))
        drive(steps, functools.partial(_measure, trials, base))
        yield evolution.policy


def _last_within(seconds: float, policies: Iterator[Policy]) -> Policy:
    ends = time.monotonic() + seconds
    return next(policy for policy in policies if time.monotonic() > ends)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for each agent and seed")
    parser.add_argument("--seeds", type=int, default=3)
    arguments, start = parser.parse_args(), Policy.load(PRETRAINED_POLICY)
    shutil.rmtree(_FOLDER, ignore_errors=True)
    with local_collector() as collector:
        held_out, *training = (Modules(project, collector) for project in (FASTTEXT, *_TRAINING))
        before, programs = held_out.program(start).size, {modules: modules.program(start) for modules in training}

        def change(agent: Agent, seed: int) -> str:
            if agent is Agent.ES:
                policies = _by_evolution(start, programs, seed, collector)
            else:
                policies = _by_sampling(agent, start, programs, seed)
            return f"{held_out.program(_last_within(arguments.seconds, policies)).size / before - 1:+.2%}"

        seeds = range(arguments.seeds)
        print(f"{FASTTEXT.name} costs {before:,} bytes with the shipped policy.\n")
        rows = ([agent.name, *(change(agent, seed) for seed in seeds)] for agent in _AGENTS)
        print_table(["agent", *(f"seed {seed}" for seed in seeds)], rows)


if __name__ == "__main__":
    main()
