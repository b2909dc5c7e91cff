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
from trimtab.stages import baseline, best, evaluate, explore, pooling, search, start
from trimtab.stages.loop import Loop

P = ParamSpec("P")
R = TypeVar("R")


def _stage(name: str, function: Callable[P, R], run_name: str | None = None) -> Task[P, R]:
    return task(name=name, task_run_name=run_name or name, cache_policy=NO_CACHE, persist_result=False)(function)


def _train(loop: Loop, courses: list[Course], number: int) -> None:
    loop.train(courses)


prepare_demo = _stage("download fastText", demo.prepare_demo)
extract_corpus = _stage("extract corpus", baseline.extract_corpus)
measure_baseline = _stage("baseline and default traces", baseline.measure_baseline)
warm_start = _stage("warm start", start.warm_start)
resume = _stage("resume", start.resume)
search_decisions = _stage("search", search.search_decisions, "search round {run.next_round}")
collect_episodes = _stage("collect", explore.collect_episodes, "collect round {run.next_round}")
try_policy = _stage("try policy", explore.try_policy, "policy round {run.next_round}")
train = _stage("train", _train, "train after round {number}")
link_and_check = _stage("evaluate", evaluate.evaluate)
publish = _stage("publish", evaluate.publish_best)
sink_best = _stage("sink best trajectories", best.sink_best)
pool_lessons = _stage("train on all corpora", pooling.pool_lessons)
