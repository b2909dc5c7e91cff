"""Link and check what the run found, and publish it if it beats what the launcher gives today."""

import dataclasses
import time
from pathlib import Path
from typing import Any

from trimtab.collect.job import Result
from trimtab.files import digest
from trimtab.policy.policy import Policy
from trimtab.results.current import withdraw
from trimtab.results.publish import Choice, publish
from trimtab.results.workspace import PLAIN
from trimtab.search.program import Selection
from trimtab.settings import Objective, Problem
from trimtab.stages.flags_in_use import flag_facts
from trimtab.stages.run import Run
from trimtab.stages.start import published_policies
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
    policies: dict[str, Policy]
    """Those that the launcher is to ask about new code, by problem."""


def _fingerprint(run: Run, selection: Selection) -> str:
    """Tells one program, and the way it is judged, from any other."""
    compiles = (f"{run.modules[name].key} {run.label(name, result)}" for name, result in selection.items())
    return digest(run.settings.link or "", run.settings.check or "", *compiles)


class Judge:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.baseline = Measured(run.baseline, run.baseline_bytes, None)
        self._verdicts: dict[str, Measured | None] = {_fingerprint(run, run.baseline): self.baseline}
        self._has_passed = run.published.facts.get("fingerprint") if run.published else None

    def measure(self, results: Selection, what: str | None = None) -> Measured | None:
        """The program with these compiles and the baseline's for the rest, or None if it is rejected."""
        selection = {**self._run.baseline, **results}
        key = _fingerprint(self._run, selection)
        if key not in self._verdicts:
            try:
                self._verdicts[key] = self._build(selection, has_passed=key == self._has_passed)
            except Rejected as error:
                self._verdicts[key] = None
                if what:
                    self._run.note(f"Rejected {what}: {error}.")
                    self._run.progress.event("check-failed", program=what, cause=str(error))
        return self._verdicts[key]

    def has_time(self) -> bool:
        return time.monotonic() + self._run.check_seconds < self._run.ends

    def _limit(self) -> float:
        usual, left = self._run.check_seconds, self._run.ends - time.monotonic()
        return min(max(_SLOWER_AT_MOST * usual, 10), max(left / 2, 2 * usual + 1))

    def _build(self, selection: dict[str, Result], has_passed: bool) -> Measured:
        run = self._run
        if not run.linker:
            return Measured(selection, run.program.link(selection).size, None)
        objects, output = run.objects(selection), run.scratch / f"program-{len(self._verdicts)}"
        size = run.linker.link(objects, output, self._limit())
        try:
            run.linker.check(objects, output, self._limit())
        except Rejected:
            if not has_passed:
                raise
            run.linker.check(objects, output, self._limit())  # one stray failure must not take a result away
        return Measured(selection, size, output)

    def salvage(self, good: Measured, wanted: Selection) -> Measured:
        """Move from a good program towards a rejected one, by halves, keeping what passes and is smaller."""
        run = self._run
        changed = [name for name in wanted if run.label(name, wanted[name]) != run.label(name, good.selection[name])]
        groups = [changed[::2], changed[1::2]]
        for _ in range(_SALVAGE_ATTEMPTS):
            if not groups or not self.has_time():
                break
            group = groups.pop(0)
            found = self.measure(good.selection | {name: wanted[name] for name in group})
            if found is None and len(group) > 1:
                groups += [group[::2], group[1::2]]
            elif found and found.size < good.size:
                good = found
        return good


def evaluate(run: Run) -> Evaluation:
    judge, wanted = Judge(run), run.program.with_(run.allocated)
    standing = judge.measure(run.standing, "the published result on today's code") if run.standing else None
    searched = judge.measure(wanted, "the best trajectories")
    is_whole = bool(run.by_policy) and run.by_policy.keys() >= set(run.active)
    is_judged = is_whole and judge.has_time()
    policy = judge.measure(run.by_policy, "the policy's own program") if is_judged else None
    inlined = judge.measure(run.program.chosen) if run.allocated and not searched and judge.has_time() else None
    best = min(filter(None, (judge.baseline, standing, searched, policy, inlined)), key=lambda found: found.size)
    if searched is None:
        best = judge.salvage(best, wanted)
        _return_to(run, best.selection)
    elif run.settings.objective is Objective.SCORE and run.allocated and searched.size <= run.baseline_bytes:
        best = searched
    return Evaluation(best, standing, policy, _sound_policies(run, judge, policy, is_judged or not standing))


def _return_to(run: Run, passed: Selection) -> None:
    """Otherwise every later run would build on trajectories that cannot be published."""
    inlined = {}
    for name, result in passed.items():
        module = run.modules[name]
        if result is run.baseline[name]:
            inlined[name] = run.default.get(name, result)
        elif not result.functions:
            inlined[name] = result
        elif result.inlining_label != run.program.chosen[name].inlining_label:
            inlined[name] = run.workspace.recall(module, result.inlining_label) or run.default[name]
        if (result.functions or name in run.allocated) and run.allocated.get(
            name, run.baseline[name]
        ).label != result.label:
            run.allocations.replace(module.key, result.functions)
            run.workspace.state.allocated.pop(module.key, None)
    run.program.replace(inlined)


def _sound_policies(run: Run, judge: Judge, alone: Measured | None, afresh: bool) -> dict[str, Policy]:
    """New code is better off with the compiler's default than with a policy that loses to it or fails the check.

    The allocation problems that this run did not try keep what is published. So does inlining, unless `afresh`.
    """
    policies = published_policies(run)
    if afresh:
        policies.pop(Problem.INLINING, None)
        if alone and alone.size <= run.baseline_bytes:
            policies[Problem.INLINING] = run.policy
    for problem, tried in run.allocation_policies.items():
        policies.pop(problem, None)
        if tried and judge.has_time():
            policy, results = tried
            is_smaller = run.program.link(run.program.with_(results)).size <= run.program.image.size
            if is_smaller and judge.measure(run.program.with_(results), f"the {problem} policy's own program"):
                policies[problem] = policy
    return policies


def _is_gain(run: Run, best: Measured, over: Selection, size: int) -> bool:
    if run.settings.objective is Objective.SCORE and run.allocated:
        return _fingerprint(run, best.selection) != _fingerprint(run, over)
    return best.size < size


def publish_best(run: Run, evaluation: Evaluation) -> bool:
    """Say whether a new result was published."""
    best, standing = evaluation.best, evaluation.standing
    if not _is_gain(run, best, run.baseline, run.baseline_bytes):
        withdraw(run.workspace.folder)
        return False
    flags = flag_facts(run, [run.modules[n] for n, result in best.selection.items() if result is not run.baseline[n]])
    if standing and not _is_gain(run, best, standing.selection, standing.size) and _standing_is_whole(run, flags):
        return False
    choices, image = [], run.program.link(best.selection)
    for name, result in best.selection.items():
        module, episode = run.modules[name], None if result is run.baseline[name] else result.episode
        run.store(name, result)
        compiler = run.build.compilers.get(module.compiler)
        identity, cost = compiler.identity if compiler else "", image.marginal(result.graph)
        choices.append(Choice(module, identity, run.label(name, result), episode, cost, result.functions))
    facts = flags | {
        "baseline_bytes": run.baseline_bytes,
        "optimized_bytes": best.size,
        "fingerprint": _fingerprint(run, best.selection),
    }
    number = publish(run.workspace.folder, choices, evaluation.policies, best.program, facts)
    run.progress.event("published", result=number, baseline_bytes=run.baseline_bytes, optimized_bytes=best.size)
    return True


def _standing_is_whole(run: Run, flags: dict[str, Any]) -> bool:
    """Whether the launcher's outcome is known for every module that it would advise."""
    if not run.published or any(run.published.facts.get(key, []) != value for key, value in flags.items()):
        return False
    labels = run.published.labels()
    unknown = run.baseline.keys() - run.standing.keys()
    return all(labels.get(run.modules[name].key) == PLAIN for name in unknown)
