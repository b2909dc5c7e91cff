"""The stages of a run as Prefect tasks.

They share the run's state in the flow's process, and all that must last is in the workspace, so Prefect
neither caches nor stores their results.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from trimtab import demo
from trimtab.learning.session import Course
from trimtab.stages import baseline, best, encoding, evaluate, follow, pooling, start
from trimtab.stages.loop import Loop
from trimtab.stages.schedule import Stage
from trimtab.stages.turn import Turn

P = ParamSpec("P")
R = TypeVar("R")


def stage(name: str, function: Callable[P, R], run_name: str | None = None) -> Task[P, R]:
    return task(name=name, task_run_name=run_name or name, cache_policy=NO_CACHE, persist_result=False)(function)


def _train(loop: Loop, courses: list[Course], number: int) -> None:
    loop.train(courses)


def _start(turn: Turn) -> None:
    turn.start()


def _play(loop: Loop, kind: Stage) -> None:
    loop.play(kind)


prepare_demo = stage("download fastText", demo.prepare_demo)
require_encoder = stage("check encoder", encoding.require_encoder)
extract_corpus = stage("extract corpus", baseline.extract_corpus)
measure_baseline = stage("baseline and default traces", baseline.measure_baseline)
resume = stage("resume", start.resume)
warm_start = stage("warm start", _start, "warm start: {turn.problem}")
rounds = {
    Stage.SEARCH: stage("search", _play, "search round {loop.run.next_round}"),
    Stage.EXPLORE: stage("collect", _play, "collect round {loop.run.next_round}"),
    Stage.POLICY: stage("try policy", _play, "policy round {loop.run.next_round}"),
}
follow_inlining = stage("put allocation on inlining", follow.follow)
train = stage("train", _train, "train after round {number}")
link_and_check = stage("evaluate", evaluate.evaluate)
publish = stage("publish", evaluate.publish_best)
sink_best = stage("sink best trajectories", best.sink_best)
pool_lessons = stage("train on all corpora", pooling.pool_lessons)
