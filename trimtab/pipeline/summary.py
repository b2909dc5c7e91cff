"""Gather what a run on a SOURCE has to report."""

import heapq
import shlex
from collections.abc import Mapping

from trimtab.build.corpus import Corpus, held_out
from trimtab.data.problem_files import ProblemFiles
from trimtab.execution.budget import Budget
from trimtab.optimizers.program import Program
from trimtab.pipeline.baseline import Starting
from trimtab.pipeline.host import Opened
from trimtab.pipeline.improve import Improvement, Plan
from trimtab.report.models import HeldOut, Report, Skipped, earned_by
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import inlining

_WINNERS = 10


def skipped_modules(corpus: Corpus, set_aside: Mapping[str, str]) -> list[Skipped]:
    reasons = {module.name: module.skipped for module in corpus.modules if module.skipped} | dict(set_aside)
    return [Skipped(module=name, reason=reason) for name, reason in reasons.items()]


def summarise(run: Opened, starting: Starting, plan: Plan, improvement: Improvement, budget: Budget) -> Report:
    services, plain, evaluation = run.services, starting.plain, improvement.evaluation
    before, after, linker = plain.program, evaluation.best.program, starting.linker
    skipped = skipped_modules(plain.corpus, services.collector.set_aside)
    saved = {name: before.cost_of(before[name]) - after.cost_of(after[name]) for name in plain.inputs}
    tried = {one.problem: one.program for optimizer in plan.optimizers for one in optimizer.tried_policies()}
    files = ProblemFiles(services.folder)
    has_policy = files.has_policy(services.progress.note)
    return Report(
        modules=len(plain.corpus.modules) - len(skipped),
        skipped=skipped,
        reproduce={one.module: command for one in skipped if (command := _reproduce(run, starting, one.module))},
        baseline_bytes=plain.size,
        optimized_bytes=evaluation.best.size,
        previous_bytes=evaluation.incumbent.size if evaluation.incumbent else None,
        earned=earned_by(improvement.rounds),
        measured="linked" if linker else "estimated",
        check="passed" if linker and linker.check_command else "none",
        published=improvement.publication.is_new,
        outcome=improvement.publication.outcome,
        withdrawal=improvement.publication.withdrawal,
        policy_bytes=evaluation.policy_sizes.get(inlining.NAME),
        held_out=_held_out(starting, tried.get(inlining.NAME)),
        estimated_saved_bytes=before.size - after.size,
        winners={name: saved[name] for name in heapq.nlargest(_WINNERS, saved, saved.__getitem__) if saved[name] > 0},
        pretrained_on=list(Policy.load(files.first_policy).trained_on) if has_policy else [],
        rounds=list(improvement.rounds),
        notes=services.progress.notes,
        workspace=str(services.folder),
        seconds=budget.elapsed,
    )


def _held_out(starting: Starting, by_policy: Program | None) -> HeldOut | None:
    baseline = starting.baseline
    names = held_out(name for name in baseline.units if len(baseline.default[name].episode))
    if not (names and by_policy):
        return None
    return HeldOut(
        modules=len(names),
        baseline_bytes=sum(baseline.plain.cost_of(baseline.plain[name]) for name in names),
        policy_bytes=sum(by_policy.cost_of(by_policy[name]) for name in names),
    )


def _reproduce(run: Opened, starting: Starting, name: str) -> str | None:
    """A shell command that repeats the compile which failed, or the one that the build makes."""
    if name in starting.plain.units and starting.plain.units[name].compiler.is_clang:
        return shlex.join(["trimtab", "reproduce", "--workspace", str(run.workspace.folder), "--", name])
    return run.build.shell_command(name)
