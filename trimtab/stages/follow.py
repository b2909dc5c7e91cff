"""Put register allocation on top of inlining.

Inlining changes functions, so stored allocations are only candidates: each is measured against today's function.
"""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence

from trimtab.collect.advisors import Replay, Trajectory
from trimtab.collect.allocation import Plan
from trimtab.collect.functions import Allocation, Function
from trimtab.collect.job import Job, Phase, Result
from trimtab.files import digest, write_atomically
from trimtab.search.ledger import Ledger
from trimtab.settings import Objective
from trimtab.stages.run import Run


def _inlined(run: Run, name: str, **changes: object) -> Job:
    """A compile that inlines as the program does."""
    replay = Replay([Trajectory(run.program.chosen[name].episode.actions.tolist())])
    return dataclasses.replace(run.job(name, replay, traced=False), expendable=True, **changes)  # type: ignore[arg-type]


def generate_job(run: Run, name: str, asked: Allocation, *, whole_result: bool = False) -> Job:
    """A compile of the module's optimised bitcode, which takes about half as long as a whole one."""
    job = run.job(name, None, traced=False)
    asked = dataclasses.replace(asked, plugin=run.has_plugin(name), scored=run.settings.objective is Objective.SCORE)
    return dataclasses.replace(
        job,
        bitcode=run.ledgers[name].bitcode,
        sizes_only=not whole_result,
        allocation=asked,
        phase=Phase.GENERATE,
        expendable=True,
    )


def _collect(run: Run, stage: str, jobs: Sequence[Job]) -> dict[str, Result]:
    batch = run.collector.collect(stage, jobs, until=run.until)
    for name, fault in batch.faults.items():
        run.note(f"The compiler allocates {name} by itself, since advising it fails: {fault}.")
    return batch.by_module()


def _own(run: Run, name: str, scored: Mapping[str, Function] | None) -> dict[str, Function]:
    graph, live = run.program.chosen[name].graph, run.program.image.live
    atoms = {symbol.removeprefix(f"{graph.scope}:"): atom for symbol, atom in graph.symbols.items()}
    return {
        function: Function(atom.size, None if scored is None else scored[function].score if function in scored else 0)
        for function, atom in atoms.items()
        if atom.code and live.get(atom.name) is atom
    }


def _open_ledgers(run: Run, names: Sequence[str]) -> None:
    jobs = [_inlined(run, name, phase=Phase.OPTIMISE) for name in names if name not in run.ledgers]
    opened = _collect(run, "optimised bitcode", jobs)
    for name, result in opened.items():
        path = run.scratch / "optimised" / f"{digest(result.object_code)}.bc"
        write_atomically(path, result.object_code)
        run.ledgers[name] = Ledger(path, _own(run, name, None))
    if run.settings.objective is Objective.SCORE:
        scored = _collect(run, "default scores", [generate_job(run, name, Allocation({})) for name in opened])
        for name in opened:
            ledger = run.ledgers.pop(name)
            if name in scored:
                run.ledgers[name] = Ledger(ledger.bitcode, _own(run, name, scored[name].functions))


def restore(
    run: Run, names: Sequence[str], problems: Sequence[str], asked: Mapping[str, Allocation] | None = None
) -> dict[str, Result]:
    """Fill the modules' ledgers with the better of the stored and the default allocation of each function.

    A ledger that an earlier turn filled is only repeated, with these problems' channels open.
    Returns the compiles of the default, or of that repeat. `asked` says what to record of them, by module.
    """
    _open_ledgers(run, names)
    names = [name for name in names if name in run.ledgers]
    jobs = []
    for name in names:
        first = dataclasses.replace((asked or {}).get(name, Allocation({})), plans=run.ledgers[name].plans(problems))
        jobs.append(generate_job(run, name, first))
    default, plain = _collect(run, "default allocation", jobs), dict.fromkeys(problems, Plan())
    unfilled = (name for name in default if not run.ledgers[name].best)
    stored = {name: plans for name in unfilled if (plans := run.allocations.plans(run.modules[name]))}
    jobs = [generate_job(run, name, Allocation(plain | plans)) for name, plans in stored.items()]
    batch = run.collector.collect("stored allocation", jobs, until=run.until)
    replayed = batch.by_module()
    for name in names:
        ledger = run.ledgers[name]
        if name not in default or name in batch.cut:
            if not ledger.best:  # what is stored waits for another run
                del run.ledgers[name]
        else:
            ledger = run.ledgers[name] = Ledger(ledger.bitcode, ledger.own, seconds=default[name].seconds)
            for results in (replayed, default):
                ledger.take(results[name].functions if name in results else {})
    save_ledgers(run)
    return default


def save_ledgers(run: Run) -> None:
    for name, ledger in run.ledgers.items():
        run.allocations.replace(run.modules[name].key, ledger.best)
    run.allocations.keep_only(run.modules.values())
    run.allocations.save()


def _recipe(run: Run, name: str) -> str:
    return digest(run.settings.objective, run.allocations.recipe(run.modules[name]))


def follow(run: Run) -> None:
    """Compile each module as the launcher will, with all its trajectories, and keep those that gain."""
    with run.round("follow"):
        state, chosen, image = run.workspace.state, run.program.chosen, run.program.image
        found, stale = {}, []
        for name in run.default:
            module = run.modules[name]
            inlining, recipe, label = state.allocated.get(module.key, ("", "", ""))
            if inlining == chosen[name].inlining_label and (known := run.workspace.recall(module, label)):
                found[name] = known
            is_current = (inlining, recipe) == (chosen[name].inlining_label, _recipe(run, name))
            if not (is_current and (name in found or not label)) and run.allocations.plans(module):
                stale.append(name)
        restore(run, [name for name in stale if name not in run.ledgers], run.allocations.problems)
        ledgers = {name: run.ledgers[name] for name in stale if name in run.ledgers}
        jobs = [
            _inlined(run, name, allocation=Allocation(run.allocations.plans(run.modules[name])))
            for name, ledger in ledgers.items()
            if ledger.gain(ledger.best) > 0
        ]
        made = _collect(run, "best allocation", jobs)
        for name, result in made.items():
            cost = image.marginal(result.graph)
            if run.settings.objective is Objective.SCORE:
                wins = cost <= image.marginal(chosen[name].graph)
            else:
                wins = cost < image.marginal(found.get(name, chosen[name]).graph)
            found |= {name: result} if wins else {}
        for name in ledgers.keys() - ({job.module.name for job in jobs} - made.keys()):
            label = found[name].label if name in found else ""
            recipe = _recipe(run, name)
            state.allocated[run.modules[name].key] = (chosen[name].inlining_label, recipe, label)
        for name, result in found.items():
            run.store(name, result)
        run.allocated = found
        run.saved_on_top = image.size - run.program.link(chosen | found).size


def score_ratio(run: Run, selection: Mapping[str, Result]) -> float | None:
    """The mean over functions of the allocation score, as a share of the compiler's own."""
    ratios = []
    for name, ledger in run.ledgers.items():
        for function, own in ledger.own.items():
            best, built = ledger.best.get(function, own), selection[name].functions.get(function, own)
            if own.score:
                ratios.append(best.cost / own.cost if best.actions() == built.actions() else 1.0)
    return statistics.fmean(ratios) if ratios else None
