"""The encoder, and the cloned eviction policy with and without it, on modules that neither was trained on."""

import argparse
import dataclasses
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import programs
from benchmarks.common import WORK, compile_all, local_collector, print_table
from benchmarks.training_projects import PROJECTS
from trimtab.build.corpus import held_out
from trimtab.build.source import Source
from trimtab.build.survey import usable_clang
from trimtab.build.units import Unit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.episode import OPCODES, Episode
from trimtab.collect.requests import Measure
from trimtab.learning.dataset_files import endless_examples, examples
from trimtab.learning.policies import untrained_for_allocation
from trimtab.learning.pretraining import Pretraining
from trimtab.learning.traces import TraceSurvey, stream
from trimtab.learning.trainer import Trainer
from trimtab.pipeline.encoder import make_dataset, trace_evictions
from trimtab.pipeline.services import Runner
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy
from trimtab.runtime.allocator import Plan, Plans
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.questions.eviction import LIGHTEST, Eviction
from trimtab.settings.choices import Agent
from trimtab.settings.models import cores

_CLONING_STEPS = 1500
_IN_C = ("cmark-gfm", "Brotli", "CRFsuite")


def _databases() -> Iterator[tuple[str, Path]]:
    """The size benchmark's four programs, and three more in C, since those are mostly C++."""
    for name in programs.NAMES:
        yield name, Path(programs.prepare(name)["source"])
    for project in (project for project in PROJECTS if project.name in _IN_C):
        yield project.name, project.write_database(WORK / "training" / project.name, usable_clang())


def _units(folder: Path) -> dict[str, Unit]:
    units = {}
    for project, database in _databases():
        build = Source(database)
        for name, unit in build.units(build.extract(folder / project, jobs=cores(), time_limit=600)).items():
            units[f"{project}/{name}"] = unit.changed(name=f"{project}/{name}")
    return units


def _pretrain(training: list[Path], tests: list[list[Path]], seconds: float, seed: int) -> tuple[Encoder, list[str]]:
    """The encoder, and its MLM accuracy on each of `tests`, beside that of guessing the commonest opcode."""
    survey, folder = TraceSurvey.of(training), WORK / "encoder" / "datasets"
    shown = make_dataset(training, survey, seed, folder, Runner(), for_training=True)
    unseen = [make_dataset(files, survey, seed, folder, Runner(), for_training=False) for files in tests]
    pretraining, budget = Pretraining(survey, seed), Budget(time.monotonic() + seconds)
    list(pretraining.train(endless_examples(shown.shuffled, shown.masks, seed), lambda: budget.left))
    measured = (pretraining.measure(examples(own.shuffled, own.masks)) for own in unseen)
    cells = [f"{metrics['mlm_accuracy']:.1%} ({metrics['mlm_majority_accuracy']:.1%})" for metrics in measured]
    return pretraining.model.export(), [f"{pretraining.steps:,}", *cells]


def _encoded(episode: Episode, encoder: Encoder | None) -> Episode:
    if encoder is None:
        return episode
    opcodes = [step.split(";") for step in episode.extras[OPCODES]]
    features, table = encoder.extend(episode.features, episode.observations, opcodes)
    return dataclasses.replace(episode, features=features, observations=table)


def _code_bytes(collector: Collector, units: Sequence[Unit], plans: Plans) -> int:
    sizes = compile_all(collector, [Measure(unit, Advice(allocation=plans)) for unit in units])
    return sum(atom.code for size in sizes for atom in set(size.graph.symbols.values()))


def measure(collector: Collector, folder: Path, seconds: float, seeds: int) -> None:
    units = _units(folder / "corpora")
    files = trace_evictions(collector, list(units.values()), folder, Budget())
    held = sorted(held_out(files))
    sides = [path for name, path in files.items() if name not in held], [files[name] for name in held]
    shown, unseen = (list(stream(side)) for side in sides)
    default, held_units = np.concatenate([episode.actions for episode in unseen]), [units[name] for name in held]
    plain, rows, accuracies = _code_bytes(collector, held_units, {}), [], []

    def results(chosen: Sequence[np.ndarray], plan: Plan) -> list[str]:
        size = _code_bytes(collector, held_units, {Eviction.NAME: plan})
        return [f"{np.mean(np.concatenate(chosen) == default):.1%}", f"{size / plain - 1:+.3%}"]

    lightest = results([episode.column(LIGHTEST).argmax(1) for episode in unseen], Plan())
    for seed in range(seeds):
        in_c, in_cxx = ([files[name] for name in held if units[name].is_cxx == is_cxx] for is_cxx in (False, True))
        trained, cells = _pretrain(sides[0], [sides[1], in_c, in_cxx], seconds, seed)
        accuracies.append([str(seed), *cells])
        rows.append([str(seed)])
        for encoder in (None, trained):
            lessons, tests = ([_encoded(episode, encoder) for episode in side] for side in (shown, unseen))
            start = untrained_for_allocation(Eviction.NAME, lessons, seed, encoder)
            trainer = Trainer(folder / f"{seed}-{start.identity}", start, Eviction.NAME)
            trainer.train(Agent.BC, lessons, _CLONING_STEPS, seed)
            policy = trainer.body.export()
            chosen = [Eviction.distribution(policy, e.features, e.observations)["logits"].argmax(1) for e in tests]
            rows[-1] += results(chosen, Plan({}, Greedy(policy)))
    print(f"Trained on {sum(map(len, shown)):,} decisions of {len(sides[0])} modules.")
    print(f"Held out: {len(default):,} decisions of {len(held)} modules, with {plain:,} bytes of code.")
    print("Lowest weight agrees in {} and changes code by {}.\n".format(*lightest))
    header = ["agreement", "code", "agreement with the encoder", "code with the encoder"]
    print_table(["seed", *header], rows)
    print_table(["seed", "training steps", "all held-out modules", "those in C", "those in C++"], accuracies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=200, help="for training each encoder")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    shutil.rmtree(WORK / "encoder", ignore_errors=True)
    with local_collector() as collector:
        measure(collector, WORK / "encoder", arguments.seconds, arguments.seeds)


if __name__ == "__main__":
    main()
