"""Keep the workspace's best trajectories in step with the program."""

from trimtab.problems.inlining import IDENTIFIER
from trimtab.results.best import BestTrajectories
from trimtab.results.published import Published
from trimtab.results.workspace import PLAIN
from trimtab.stages.run import Run


def rescored(run: Run) -> BestTrajectories:
    """The program's trajectories at today's costs, since a module's cost depends on all the others."""
    store = BestTrajectories()
    for name in run.default:
        result = run.program.chosen[name]
        if len(result.episode):
            cost = run.program.image.marginal(result.graph)
            store.update(run.modules[name].key, IDENTIFIER, cost, result.episode.actions.tolist())
    return store


def save_best(run: Run) -> None:
    """Write what the next run needs to go on from here, and delete the compiles that nothing refers to."""
    workspace, state = run.workspace, run.workspace.state
    wanted = {run.store(name, result) for name, result in run.program.chosen.items()}
    rescored(run).save(workspace.best)
    keys = {module.key: module for module in run.modules.values()}
    state.seconds = {run.modules[name].key: run.collector.seconds[name] for name in run.default}
    state.baselines = {key: cost for key, cost in state.baselines.items() if key in keys}
    state.allocated = {key: known for key, known in state.allocated.items() if key in keys}
    state.owed = sorted(run.collector.owed & run.modules.keys())
    workspace.save_state()
    published = Published.current(workspace.folder)
    beneath, allocated = ({key: known[part] for key, known in state.allocated.items()} for part in (0, 2))
    for labels in (
        dict.fromkeys(keys, PLAIN),
        state.default,
        state.policy,
        beneath,
        allocated,
        published.labels() if published else {},
    ):
        wanted.update(workspace.object_path(keys[key], label) for key, label in labels.items() if key in keys)
    workspace.prune_compiles(wanted)


def sink_best(run: Run) -> None:
    save_best(run)
    run.workspace.best_trajectories().write_csv(run.workspace.best.with_suffix(".csv"))
    run.allocations.save(csv=True)
