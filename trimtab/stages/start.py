"""Get a first policy, and take up where the last run on the workspace stopped."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from trimtab.collect.advisors import Greedy, Replay, Trajectory
from trimtab.collect.episode import Episode, shared_features, write_episodes
from trimtab.collect.functions import Allocation
from trimtab.collect.job import Job, Result, inlining_label
from trimtab.corpus.corpus import Module
from trimtab.learning.session import Course
from trimtab.policy import PRETRAINED_POLICY
from trimtab.policy.policy import Policy, untrained
from trimtab.policy.quantiles import fit_edges
from trimtab.problems.inlining import IDENTIFIER, MODULE_WIDE
from trimtab.results.best import BestTrajectories
from trimtab.results.published import Published
from trimtab.settings import PRETRAINED, SCRATCH, Agent, Settings
from trimtab.stages.run import Run
from trimtab.stages.training import study
from trimtab.stages.turn import Turn

_CLONING_STEPS = 300


def named_policy(settings: Settings) -> Policy | None:
    """The policy that the `start` setting names, or None to start from scratch."""
    if settings.start == SCRATCH:
        return None
    return Policy.load(PRETRAINED_POLICY if settings.start == PRETRAINED else settings.path(settings.start))


def warm_start(turn: Turn) -> None:
    """Load the workspace's policies. A new one starts from a given policy, or clones the compiler's default."""
    run, workspace = turn.run, turn.run.workspace
    if not workspace.best_policy.exists():
        traces = [run.default[name].episode for name in run.training]
        workspace.start_from(named_policy(run.settings) or untrained_for(traces, run.settings.seed))
    run.policy, turn.latest_policy = map(Policy.load, (workspace.best_policy, workspace.latest_policy))
    if run.policy.is_untrained:
        write_episodes(run.scratch / "default.parquet", [run.default[name].episode for name in run.training])
        study(turn, [Course(Agent.BC, (run.scratch / "default.parquet",), _CLONING_STEPS)])
        run.policy, workspace.state.policy = turn.latest_policy, {}
    with run.round("start"):
        labels = workspace.state.policy
        wanted = {name: (labels.get(run.modules[name].key), run.job(name, Greedy(run.policy))) for name in run.active}
        adopt_policy(run, run.policy, _obtain(run, "policy", wanted))
        run.program.offer(run.by_policy)


def untrained_for(episodes: Sequence[Episode], seed: int) -> Policy:
    """A policy whose quantiles are fitted to these episodes, on the features that they all have."""
    features = [name for name in shared_features(episodes) if name not in MODULE_WIDE]
    chunks = (e.observations[:, [e.features.index(name) for name in features]] for e in episodes)
    return untrained(features, fit_edges(chunks, seed=seed), seed)


def _names_in_mlgo(module: Module) -> list[str]:
    """MLGO knows a module by its object's path below some folder, whatever its code."""
    parts = Path(module.output).parts
    return [module.name, *("/".join(parts[start:]) for start in range(1, len(parts)))]


def _replays(
    run: Run, store: BestTrajectories, keys: Callable[[Module], list[str]], *, expendable: bool = False
) -> dict[str, tuple[str | None, Job]]:
    wanted: dict[str, tuple[str | None, Job]] = {}
    for name in run.active:
        if entry := next(filter(None, (store.get(key, IDENTIFIER) for key in keys(run.modules[name]))), None):
            actions = [int(bool(action)) for action in entry.actions]
            job = dataclasses.replace(run.job(name, Replay([Trajectory(actions)])), expendable=expendable)
            wanted[name] = inlining_label(actions, run.tuning), job
    return wanted


def resume(run: Run) -> None:
    """Bring in the best trajectories and the published result. Only changed modules are compiled."""
    store = run.workspace.best_trajectories()
    own = _replays(run, store, lambda module: [module.key])
    run.program.replace(_obtain(run, "best trajectories", own))
    imported = _replays(run, store, _names_in_mlgo, expendable=True)
    run.program.offer(_obtain(run, "imported trajectories", imported))
    if run.published:
        run.standing = _standing(run, run.published)
        inlined = {name: found for name, found in run.standing.items() if name in run.default}
        beneath = {
            name: (found.inlining_label, run.job(name, Replay([Trajectory(found.episode.actions.tolist())])))
            for name, found in inlined.items()
            if found.functions
        }
        inlined = {name: found for name, found in inlined.items() if not found.functions}
        run.program.offer(inlined | _obtain(run, "published inlining", beneath))


def adopt_policy(run: Run, policy: Policy, results: dict[str, Result]) -> None:
    for name, result in results.items():
        run.store(name, result)
    run.policy, run.by_policy = policy, results
    run.workspace.state.policy = {run.modules[name].key: run.label(name, found) for name, found in results.items()}
    policy.save(run.workspace.best_policy)
    run.workspace.save_state()


def published_policies(run: Run) -> dict[str, Policy]:
    return {problem: Policy.load(path) for problem, path in run.published.policies.items()} if run.published else {}


def _standing(run: Run, published: Published) -> dict[str, Result]:
    labels, wanted = published.labels(), {}
    loaded = published_policies(run)  # a remote worker could not read the files
    for name in run.baseline:
        module = run.modules[name]
        if module.skipped or module.preprocessed or not (name in run.default or module.key in labels):
            continue
        compiler = run.build.compilers[module.compiler].identity
        if advice := published.advice(module.source, module.output, module.flags, compiler, loaded):
            is_silent = name in run.default and not len(run.default[name].episode) and not advice.allocation
            job = run.job(name, advice.inlining)
            job = dataclasses.replace(job, allocation=Allocation(advice.allocation, advice.instead))
            wanted[name] = run.default[name].label if is_silent else labels.get(module.key), job
    return _obtain(run, "published result", wanted)


def _obtain(run: Run, stage: str, wanted: Mapping[str, tuple[str | None, Job]]) -> dict[str, Result]:
    """For each module, the stored compile with that label, or else that job's, if there is time."""
    found, jobs = {}, []
    for name, (label, job) in wanted.items():
        held = (run.program.chosen[name], run.default.get(name, run.baseline[name]))
        known = next((result for result in held if run.label(name, result) == label), None)
        if known := known or run.recall(name, label):
            found[name] = known
        else:
            jobs.append(job)
    return found | run.collector.collect(stage, jobs, until=run.until).by_module()
