"""Rounds that run the policy: sampled episodes for the agent, and trials of a newly trained policy."""

import dataclasses
import random
from pathlib import Path

from trimtab.collect.advisors import Explore, Greedy, Replay, Trajectory
from trimtab.collect.collector import Batch
from trimtab.collect.episode import write_episodes
from trimtab.collect.monitor import distribution
from trimtab.problems.inlining import IDENTIFIER
from trimtab.results.best import BestTrajectories
from trimtab.results.workspace import keep_newest
from trimtab.settings import Agent
from trimtab.stages.best import rescored
from trimtab.stages.run import Run
from trimtab.stages.schedule import Stage
from trimtab.stages.start import adopt_policy

_EPSILON = 0.05
_BASELINE_MEMORY = 0.8
_ROUND_SHARE = 0.015
"""Of the budget. In a larger corpus, a round takes a sample of the modules."""
_EPISODE_ROUNDS_KEPT = 10


def collect_episodes(run: Run) -> Path | None:
    """Sample one episode a module behind the gate, and return the Parquet file of those that finished."""
    with run.round(Stage.EXPLORE) as this:
        number = this.number
        chance = random.Random(f"{run.settings.seed} {number}")
        epsilon = _EPSILON if run.settings.agent is Agent.DQN else None
        jobs = [
            run.job(name, Explore(run.latest_policy, chance.getrandbits(32), epsilon), traced=False)
            for name in _sample(run, chance)
        ]
        batch = run.collector.collect(f"collect round {number}", jobs, until=run.until, gated=True)
        image, baselines, episodes = run.program.image, run.workspace.state.baselines, []
        for name, result in batch.by_module().items():
            key, cost = run.modules[name].key, image.marginal(result.graph)
            baseline = baselines.get(key) or image.marginal(run.by_policy.get(name, run.default[name]).graph)
            baselines[key] = _BASELINE_MEMORY * baseline + (1 - _BASELINE_MEMORY) * cost
            reward = 1 - (cost + 0.01) / (baseline + 0.01)
            episodes.append(dataclasses.replace(result.episode, reward=max(reward, -1.0)))
        this.gate = {"waited_seconds": batch.waited, "cut": len(batch.cut), "finished": len(episodes)}
        this.rewards = distribution([episode.reward for episode in episodes])
        _keep_improvements(run, batch, number)
    if not episodes:
        return None
    path = run.workspace.episodes / f"round-{number:06d}.parquet"
    write_episodes(path, episodes)
    keep_newest(path.parent, "round-*.parquet", _EPISODE_ROUNDS_KEPT)
    return path


def _sample(run: Run, chance: random.Random) -> list[str]:
    names = sorted(run.training, key=lambda name: (name not in run.collector.owed, chance.random()))
    allowed = _ROUND_SHARE * run.settings.seconds * run.collector.workers.size
    sample: list[str] = []
    for name in names:
        if allowed > 0 or len(sample) < 2 * run.collector.workers.size:
            sample.append(name)
            allowed -= run.collector.seconds[name]
    return sample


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


def try_policy(run: Run) -> None:
    """Compile every module with the latest policy. It becomes the run's policy if it does better alone."""
    policy = run.latest_policy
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
