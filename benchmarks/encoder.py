"""The encoder, and the cloned eviction policy with and without it, on modules that neither was trained on."""

import argparse
import contextlib
import dataclasses
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import programs
from benchmarks.common import WORK, print_table
from benchmarks.pretrain import PROJECTS
from trimtab.collect.advisors import Greedy
from trimtab.collect.allocation import Plan
from trimtab.collect.collector import Collector
from trimtab.collect.episode import OPCODES, Episode
from trimtab.collect.functions import Allocation
from trimtab.collect.job import Job
from trimtab.collect.pool import Pool
from trimtab.collect.traces import Survey, stream, trace_evictions
from trimtab.corpus.corpus import held_out
from trimtab.corpus.extract import Build
from trimtab.learning import live_ranges
from trimtab.learning.pretraining import Pretraining
from trimtab.learning.trainer import Trainer
from trimtab.policy.encoder import Encoder
from trimtab.problems.eviction import LIGHTEST, Eviction
from trimtab.progress import Progress
from trimtab.settings import DEFAULTS, Agent
from trimtab.stages.allocation_turn import untrained_on
from trimtab.toolchain.probe import probe_once
from trimtab.toolchain.survey import usable_clang

_CLONING_STEPS = 1500
_IN_C = ("cmark-gfm", "Brotli", "CRFsuite")


def _databases() -> Iterator[tuple[str, Path]]:
    """The size benchmark's four programs, and three more in C, since those are mostly C++."""
    for name in programs.NAMES:
        yield name, Path(programs.prepare(name)["source"])
    for project in (project for project in PROJECTS if project.name in _IN_C):
        yield project.name, project.write_database(WORK / "training" / project.name, usable_clang())


def _jobs(folder: Path) -> dict[str, Job]:
    jobs = {}
    for name, database in _databases():
        corpus = Build(database).extract(folder / name, jobs=DEFAULTS.workers, time_limit=600)
        for module in corpus.usable:
            named = dataclasses.replace(module, name=f"{name}/{module.name}")
            jobs[named.name] = Job(named, corpus.folder / module.file, probe_once(Path(module.compiler)), None, 600)
    return jobs


def _pretrain(training: list[Path], tests: list[list[Path]], seconds: float, seed: int) -> tuple[Encoder, list[str]]:
    """The encoder, and its MLM accuracy on each of `tests`, beside that of guessing the commonest opcode."""
    survey = Survey.of(training)

    def dataset(files: list[Path], passes: int | None) -> Any:
        pairs = live_ranges.roll(live_ranges.read(files, survey.features, survey.vocabulary, seed).repeat(passes))
        pairs = live_ranges.preprocess(live_ranges.split(pairs), survey.features, survey.edges)
        return live_ranges.mlm(live_ranges.shuffle(pairs, seed), len(survey.vocabulary), seed=seed)

    pretraining = Pretraining(survey, seed)
    list(pretraining.train(dataset(training, None), time.monotonic() + seconds))
    measured = (pretraining.measure(dataset(files, 1)) for files in tests)
    cells = [f"{metrics['mlm_accuracy']:.1%} ({metrics['mlm_majority_accuracy']:.1%})" for metrics in measured]
    return pretraining.model.export(), [f"{pretraining.steps:,}", *cells]


def _encoded(episode: Episode, encoder: Encoder | None) -> Episode:
    if encoder is None:
        return episode
    opcodes = [step.split(";") for step in episode.extras[OPCODES]]
    features, table = encoder.extend(episode.features, episode.observations, opcodes)
    return dataclasses.replace(episode, features=features, observations=table)


def _code_bytes(collector: Collector, jobs: Sequence[Job], asked: Allocation) -> int:
    batch = collector.collect("", [dataclasses.replace(job, allocation=asked) for job in jobs], until=math.inf)
    if batch.faults:
        raise SystemExit(f"Compiles failed: {batch.faults}")
    return sum(atom.code for result in batch.results.values() for atom in set(result.graph.symbols.values()))


def measure(collector: Collector, folder: Path, seconds: float, seeds: int) -> None:
    jobs = _jobs(folder / "corpora")
    files = trace_evictions(collector, list(jobs.values()), folder, math.inf)
    held = sorted(held_out([jobs[name].module for name in files]))
    sides = [path for name, path in files.items() if name not in held], [files[name] for name in held]
    shown, unseen = (list(stream(side)) for side in sides)
    default, held_jobs = np.concatenate([episode.actions for episode in unseen]), [jobs[name] for name in held]
    plain, rows, accuracies = _code_bytes(collector, held_jobs, Allocation({})), [], []

    def results(chosen: Sequence[np.ndarray], plan: Plan) -> list[str]:
        size = _code_bytes(collector, held_jobs, Allocation({Eviction.NAME: plan}))
        return [f"{np.mean(np.concatenate(chosen) == default):.1%}", f"{size / plain - 1:+.3%}"]

    lightest = results([episode.column(LIGHTEST).argmax(1) for episode in unseen], Plan())
    for seed in range(seeds):
        in_c, in_cxx = (
            [files[name] for name in held if jobs[name].module.is_cxx == is_cxx] for is_cxx in (False, True)
        )
        trained, cells = _pretrain(sides[0], [sides[1], in_c, in_cxx], seconds, seed)
        accuracies.append([str(seed), *cells])
        rows.append([str(seed)])
        for encoder in (None, trained):
            lessons, tests = ([_encoded(episode, encoder) for episode in side] for side in (shown, unseen))
            start = untrained_on(Eviction.NAME, lessons, seed, encoder)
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
    with contextlib.closing(Pool(DEFAULTS.workers)) as pool:
        measure(Collector(pool, Progress()), WORK / "encoder", arguments.seconds, arguments.seeds)


if __name__ == "__main__":
    main()
