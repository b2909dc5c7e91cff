"""What the model, its inputs and each agent add to the search of a link. If stopped, it goes on where it was.

Each seed leaves out another third of the projects. All networks are trained on the rest.
"""

import argparse
import dataclasses
import functools
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from numpy.typing import NDArray

from benchmarks import programs
from benchmarks.common import print_table
from benchmarks.link_dataset import FOLDER, Dataset, stored
from benchmarks.link_search import link_of, searched
from benchmarks.link_training import lessons_of, train_encoder, train_model, with_encodings, without
from benchmarks.no_run import stock_bytes
from benchmarks.pretrain_links import MOVES
from benchmarks.subjects import SUBJECTS, folds_of
from trimtab.collect.episode import Episode
from trimtab.learning import savings
from trimtab.learning.fine_tuning import fine_tuned, improvements
from trimtab.learning.session import use_one_thread
from trimtab.pipeline.services import Runner
from trimtab.runtime.files import read_json, write_json
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining.inputs import IR_FEATURES
from trimtab.settings.choices import Agent
from trimtab.settings.models import cores

ALONE, WITHOUT_IR, MODEL, ENCODER = "the search alone", "without the IR", "the model", "with the encoder"
AGENTS = (Agent.PPO.name, Agent.DQN.name, Agent.ES.name)
_FOLDER = FOLDER / "learners"
_SEEDS = range(len(folds_of(SUBJECTS)))


@dataclasses.dataclass(frozen=True)
class Fold:
    seed: int

    @functools.cached_property
    def held_out(self) -> Dataset:
        return stored(*MOVES, subjects=folds_of(SUBJECTS)[self.seed])

    @functools.cached_property
    def training(self) -> Dataset:
        return stored(*MOVES, subjects=[one for one in SUBJECTS if one not in self.held_out])

    def network(self, variant: str, agent_seconds: float = 0) -> Policy:
        path = _FOLDER / f"{variant} {self.seed} {agent_seconds * (variant in AGENTS):g}.npz"
        if not path.exists():
            self._train(variant, agent_seconds).save(path)
        return Policy.load(path)

    def _train(self, variant: str, agent_seconds: float) -> Policy:
        if variant in AGENTS:
            return self._by_an_agent(Agent[variant], agent_seconds)
        if variant == ENCODER:
            encoder = train_encoder(lessons_of(self.training), Runner(), self.seed)
            return train_model(with_encodings(encoder, self.training), self.seed, encoder)
        return train_model(without(IR_FEATURES if variant == WITHOUT_IR else (), self.training), self.seed)

    def _by_an_agent(self, agent: Agent, seconds: float) -> Policy:
        """Of all its versions in that CPU time, the one that best ranks the held-out projects' moves."""
        model, held_out, ends = self.network(MODEL), lessons_of(self.held_out), time.process_time() + seconds
        versions = improvements(model, agent, lessons_of(self.training), self.seed)
        in_time = itertools.takewhile(lambda _: time.process_time() < ends, versions)
        return max(in_time, key=lambda version: savings.merit(version, held_out))

    def scored(self, variant: str) -> list[tuple[str, Episode, NDArray[Any]]]:
        """Each held-out lesson with its target, and the scores of its decisions."""
        model = self.network(variant)
        dataset = with_encodings(model.encoder, self.held_out) if model.encoder else self.held_out
        return [
            (subject.target.name, lesson, savings.worth(model, lesson.features, lesson.observations))
            for subject, own in dataset.items()
            for lesson in own
        ]


def _shares(scored: Sequence[tuple[str, Episode, NDArray[Any]]]) -> list[str]:
    """For each target."""
    by_target = [[one for one in scored if one[0] == name] for name in dict.fromkeys(s.target.name for s in SUBJECTS)]
    return [f"{savings.share_in_the_first([e for _, e, _ in own], [s for *_, s in own]):.0%}" for own in by_target]


def _scored(variant: str, seed: int) -> list[tuple[str, Episode, NDArray[Any]]]:
    return Fold(seed).scored(variant)


def _second_night(seed: int) -> list[tuple[Episode, NDArray[Any], NDArray[Any]]]:
    """Each held-out program's last round, scored before and after fine-tuning on its earlier ones."""
    fold, found = Fold(seed), []
    model = fold.network(MODEL)
    for *earlier, last in (own for subject, own in fold.held_out.items() if subject.target.is_hosted and own):
        tuned = fine_tuned(model, Agent.BC, earlier, seed)
        before, after = (savings.worth(one, last.features, last.observations) for one in (model, tuned))
        found.append((last, before, after))
    return found


def show_rankings(each: Callable[..., Any]) -> None:
    def of_all_folds(variant: str) -> list[tuple[str, Episode, NDArray[Any]]]:
        return list(itertools.chain(*each(functools.partial(_scored, variant), _SEEDS)))

    moves = {variant: of_all_folds(variant) for variant in (WITHOUT_IR, MODEL, ENCODER)}
    by_rule = [(target, e, e.column("estimate_a_copy") * e.column("copies")) for target, e, _ in moves[MODEL]]
    rows = [["a rule of thumb", *_shares(by_rule)]]
    rows += [[variant, *_shares(scored)] for variant, scored in moves.items()]
    print_table(["ranked by", *dict.fromkeys(one.target.name for one in SUBJECTS)], rows)
    print(f"{sum(len(e) for _, e, _ in moves[MODEL]):,} moves.")
    lessons, *scores = zip(*itertools.chain(*each(_second_night, _SEEDS)), strict=True)
    before, after = (savings.share_in_the_first(lessons, own) for own in scores)
    print(f"In each program's last round: {before:.0%}, and {after:.0%} after fine-tuning on its earlier ones.\n")


def _size(seconds: float, agent_seconds: float, job: tuple[str, str, int]) -> int:
    variant, name, seed = job
    network = None if variant == ALONE else Fold(seed).network(variant, agent_seconds)
    path = _FOLDER / "sizes" / f"{name} {network.identity if network else seed} {seconds:g}.json"
    if not path.exists():
        write_json(path, min(reached.size for reached in searched(link_of(name), network, seed, seconds)))
    return int(read_json(path))


def show_searches(each: Callable[..., Any], names: Sequence[str], seconds: float, agent_seconds: float) -> None:
    stock, variants = {name: stock_bytes(name) for name in names}, (ALONE, MODEL, ENCODER, *AGENTS)
    sizes: dict[tuple[str, str, int], int] = {}
    for name in names:  # so that no two processes build one program, or train one network
        link_of(name)
        jobs = list(itertools.product(variants, [name], _SEEDS))
        sizes |= zip(jobs, each(functools.partial(_size, seconds, agent_seconds), jobs), strict=True)

    def cell(variant: str, name: str) -> str:
        changes = [sizes[variant, name, seed] / stock[name] - 1 for seed in _SEEDS]
        return f"{statistics.fmean(changes):+.2%} ({min(changes):+.2%} to {max(changes):+.2%})"

    header = ["", *(f"{name}, from {stock[name]:,}" for name in names)]
    print_table(header, ([variant, *(cell(variant, name) for name in names)] for variant in variants))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=programs.WHOLE_BUILD_NAMES, default=["fastText", "Lua"])
    parser.add_argument("--seconds", type=float, default=45, help="of CPU time, for each search")
    parser.add_argument("--agent-seconds", type=float, default=600, help="of CPU time, for each agent and seed")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(cores(), get_context("spawn"), use_one_thread) as processes:
        show_rankings(processes.map)
        if arguments.only:
            show_searches(processes.map, arguments.only, arguments.seconds, arguments.agent_seconds)


if __name__ == "__main__":
    main()
