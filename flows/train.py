"""Train one policy on several corpora."""

import time
from pathlib import Path

from prefect import flow

from flows import clock
from flows.optimize import optimize
from tasks import stages
from trimtab import settings as s
from trimtab.results.published import WORKSPACE_FILE
from trimtab.results.workspace import Workspace
from trimtab.stages.pooling import POOLING_SECONDS, name_corpora


@flow(name="train", persist_result=False)
def train(
    sources: list[str],
    workspace: s.WorkspaceFolder,
    budget: s.Budget = s.DEFAULTS.budget,
    start: s.Start = s.DEFAULTS.start,
    jobs: s.Jobs = None,
    seed: s.Seed = s.DEFAULTS.seed,
    rounds: s.Rounds = None,
) -> Path:
    """Search each source in turn, then train on what all the searches measured. Returns the policy's file.

    A source that is itself a workspace gives the lessons that it already holds.
    """
    settings = s.Settings.of(source=sources[0], workspace=workspace, budget=budget, start=start, jobs=jobs, seed=seed)
    ends = (clock.started.get() or time.monotonic()) + settings.seconds - POOLING_SECONDS
    clock.started.set(None)
    named = name_corpora([Path(source).expanduser() for source in sources])
    searched = {name: path for name, path in named.items() if (path / WORKSPACE_FILE).exists()}
    shared = Workspace(settings.folder)

    with shared.opened():
        first = str(shared.latest_policy) if shared.latest_policy.exists() else start
        for name, path in named.items():
            if name not in searched:
                share = max((ends - time.monotonic()) / (len(named) - len(searched)), 1)
                own = Workspace(shared.folder / "corpora" / name)
                optimize(
                    str(path),
                    str(own.folder),
                    f"{share:.0f}s",
                    agent=s.Agent.BC,
                    start=first,
                    jobs=jobs,
                    seed=seed,
                    rounds=rounds,
                )
                shared.accept()
                searched[name], first = own.folder, str(own.best_policy)
        stages.pool_lessons(shared, searched, settings)
    return shared.latest_policy
