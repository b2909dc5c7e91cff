"""Rounds that run the inlining policy: sampled episodes for the agent, and trials of a newly trained policy."""

import dataclasses
import random

from trimtab.collect.advisors import Explore, Greedy, Replay, Trajectory
from trimtab.collect.collector import Batch
from trimtab.collect.episode import Episode
from trimtab.policy.policy import Policy
from trimtab.problems.inlining import IDENTIFIER
from trimtab.results.best import BestTrajectories
from trimtab.stages import sampling
from trimtab.stages.best import rescored
from trimtab.stages.run import Run
from trimtab.stages.schedule import Stage
from trimtab.stages.start import adopt_policy
from trimtab.stages.turn import Turn

_BASELINE_MEMORY = 0.8


def collect_episodes(turn: Turn) -> list[Episode]:
    """Sample one episode a module behind the gate, and return those that finished."""
    run = turn.run
    with run.round(Stage.EXPLORE) as this:
        number = this.number
        chance, epsilon = random.Random(f"{run.settings.seed} {number}"), sampling.epsilon(turn.agent)
        jobs = [
            run.job(name, Explore(turn.latest_policy, chance.getrandbits(32), epsilon), traced=False)
            for name in sampling.draw_modules(turn, chance)
        ]
        batch = run.collector.collect(f"collect round {number}", jobs, until=run.until, gated=True)
        image, baselines, episodes = run.program.image, run.workspace.state.baselines, []
        for name, result in batch.by_module().items():
            key, cost = run.modules[name].key, image.marginal(result.graph)
            baseline = baselines.get(key) or image.marginal(run.by_policy.get(name, run.default[name]).graph)
            baselines[key] = _BASELINE_MEMORY * baseline + (1 - _BASELINE_MEMORY) * cost
            episodes.append(dataclasses.replace(result.episode, reward=sampling.reward(cost, baseline)))
        sampling.record(this, batch, episodes)
        _keep_improvements(run, batch, number)
    return episodes


def _keep_improvements(run: Run, batch: Batch, number: int) -> None:
    """Merge each shard's store into the workspace's, and offer the program the episodes that won there."""
    before, merged = rescored(run), BestTrajectories()
    merged.merge(before)
    for shard in batch.shards:
        store = BestTrajectories()
        for job, result in shard.items():
            cost = run.program.image.marginal(result.graph)
            store.update(job.module.key, IDENTIFIER, cost, result.episode.actions.tolist())
        merged.merge(store)
    jobs = []
    for name in batch.by_module():
        key = run.modules[name].key
        if (entry := merged.get(key, IDENTIFIER)) and entry != before.get(key, IDENTIFIER):
            jobs.append(run.job(name, Replay([Trajectory([int(action) for action in entry.actions])])))
    run.program.offer(run.collector.collect(f"keep round {number}", jobs, until=run.until).by_module())


def try_policy(run: Run, policy: Policy) -> None:
    """Compile every module with the latest policy. It becomes the run's policy if it does better alone."""
    with run.round(Stage.POLICY) as this:
        number = this.number
        jobs = [run.job(name, Greedy(policy)) for name in run.active]
        batch = run.collector.collect(f"policy round {number}", jobs, until=run.until)
        results = batch.by_module()
        new, old = (run.program.link(run.baseline | alone).size for alone in (results, run.by_policy))
        if not batch.cut and new < old:
            adopt_policy(run, policy, results)
        run.board.write(number, {"policy": {"estimated_bytes": new}})
        run.program.offer(results)
