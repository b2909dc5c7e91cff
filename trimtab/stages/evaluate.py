"""Link and check what the run found, and publish it if it beats what the launcher gives today."""

import dataclasses
import time
from pathlib import Path

from trimtab.collect.job import Result
from trimtab.policy.policy import Policy
from trimtab.results.publish import Choice, publish, withdraw
from trimtab.results.report import HeldOut, Report, Skipped
from trimtab.search.program import Selection
from trimtab.stages.run import Run
from trimtab.toolchain.link import Rejected

_SLOWER_AT_MOST = 10
"""A link or check that takes this many times the baseline's, and over ten seconds, counts as hung."""
_SALVAGE_ATTEMPTS = 12


@dataclasses.dataclass(frozen=True)
class Measured:
    selection: dict[str, Result]
    size: int
    program: Path | None


@dataclasses.dataclass(frozen=True)
class Evaluation:
    best: Measured
    """The smallest that passed, the baseline included."""
    standing: Measured | None
    """The published result on today's code, if there is one and it still passes."""
    policy: Measured | None


class _Judge:
    def __init__(self, run: Run) -> None:
        self._run = run
        baseline = Measured(run.baseline, run.baseline_bytes, None)
        self.baseline = baseline
        self._verdicts: dict[tuple[str, ...], Measured | Rejected] = {self._key(run.baseline): baseline}

    def _key(self, selection: Selection) -> tuple[str, ...]:
        return tuple(self._run.label(name, result) for name, result in selection.items())

    def measure(self, results: Selection, what: str | None = None) -> Measured | None:
        """The program with these compiles and the baseline's for the rest, or None if it is rejected."""
        selection = {**self._run.baseline, **results}
        key = self._key(selection)
        if key not in self._verdicts:
            try:
                self._verdicts[key] = self._build(selection)
            except Rejected as error:
                self._verdicts[key] = error
                if what:
                    self._run.note(f"Rejected {what}: {error}.")
        verdict = self._verdicts[key]
        return verdict if isinstance(verdict, Measured) else None

    def _build(self, selection: dict[str, Result]) -> Measured:
        run = self._run
        if not run.linker:
            return Measured(selection, run.program.link(selection).size, None)
        objects = [run.store(name, result) for name, result in selection.items()]
        output, limit = (run.scratch / f"program-{len(self._verdicts)}", max(_SLOWER_AT_MOST * run.check_seconds, 10))
        size = run.linker.link(objects, output, limit)
        run.linker.check(objects, output, limit)
        return Measured(selection, size, output)

    def salvage(self, good: Measured, wanted: Selection) -> Measured:
        """Move from a good program towards a rejected one, by halves, keeping what passes and is smaller."""
        run = self._run
        changed = [name for name in wanted if run.label(name, wanted[name]) != run.label(name, good.selection[name])]
        groups = [changed[::2], changed[1::2]]
        for _ in range(_SALVAGE_ATTEMPTS):
            if not groups or time.monotonic() + run.check_seconds > run.ends:
                break
            group = groups.pop(0)
            found = self.measure(good.selection | {name: wanted[name] for name in group})
            if found is None and len(group) > 1:
                groups += [group[::2], group[1::2]]
            elif found and found.size < good.size:
                good = found
        return good


def evaluate(run: Run) -> Evaluation:
    judge = _Judge(run)
    standing = judge.measure(run.standing, "the published result on today's code") if run.standing else None
    searched = judge.measure(run.program.chosen, "the best trajectories")
    policy = judge.measure(run.by_policy, "the policy's own program")
    best = min(filter(None, (judge.baseline, standing, searched, policy)), key=lambda found: found.size)
    if searched is None:
        best = judge.salvage(best, run.program.chosen)
        # Otherwise every later run would build on trajectories that cannot be published.
        run.program.replace(
            {n: run.default.get(n, r) if r is run.baseline[n] else r for n, r in best.selection.items()}
        )
    return Evaluation(best, standing, policy)


def publish_best(run: Run, evaluation: Evaluation) -> bool:
    """Say whether a new result was published."""
    best, alone = evaluation.best, evaluation.policy
    if best.size >= run.baseline_bytes:
        withdraw(run.workspace.folder)
        return False
    if evaluation.standing and best.size >= evaluation.standing.size:
        return False
    choices = []
    for name, module in run.modules.items():
        if not module.skipped and (result := best.selection.get(name)):
            episode = None if result is run.baseline[name] else result.episode
            choices.append(
                Choice(module, run.build.compilers[module.compiler].identity, run.label(name, result), episode)
            )
    # New code is better off with the compiler's default than with a policy that loses to it or fails the check.
    policy = run.policy if alone and alone.size <= run.baseline_bytes else None
    facts = {"baseline_bytes": run.baseline_bytes, "optimized_bytes": best.size}
    publish(run.workspace.folder, choices, policy, best.program, facts)
    return True


def report(run: Run, evaluation: Evaluation, published: bool) -> Report:
    reasons = {module.name: module.skipped for module in run.corpus.modules if module.skipped}
    reasons |= run.collector.set_aside
    before, alone = run.program.link(run.baseline), run.program.link(run.baseline | run.by_policy)
    held = run.by_policy.keys() & set(run.active) - set(run.training)
    held_out = HeldOut(
        modules=len(held),
        baseline_bytes=sum(before.marginal(run.baseline[name].graph) for name in held),
        policy_bytes=sum(alone.marginal(run.by_policy[name].graph) for name in held),
    )
    return Report(
        modules=len(run.corpus.modules) - len(reasons),
        skipped=[Skipped(module=name, reason=reason) for name, reason in reasons.items()],
        baseline_bytes=run.baseline_bytes,
        optimized_bytes=evaluation.best.size,
        measured="linked" if run.linker else "estimated",
        check="passed" if run.settings.check else "none",
        published=published,
        policy_bytes=evaluation.policy.size if evaluation.policy else None,
        held_out=held_out if held else None,
        estimated_saved_bytes=before.size - run.program.link(evaluation.best.selection).size,
        pretrained_on=list(Policy.load(run.workspace.first_policy).trained_on),
        rounds=run.schedule.rounds,
        notes=run.notes,
        workspace=str(run.workspace.folder),
        seconds=time.monotonic() - run.started,
    )
