"""Gather what a run on a SOURCE has to report."""

import heapq
import shlex
from collections.abc import Mapping, Sequence

from trimtab.build.corpus import Corpus, held_out
from trimtab.collect.budget import Budget
from trimtab.pipeline.host import Opened
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.pipeline.modules.unit import Modules
from trimtab.pipeline.publication import Publication
from trimtab.pipeline.source.evaluator import BuiltFromObjects
from trimtab.report.models import HeldOut, Report, Round, Skipped
from trimtab.runtime.questions import inlining

_WINNERS = 10


def skipped_modules(corpus: Corpus, set_aside: Mapping[str, str]) -> list[Skipped]:
    reasons = {module.name: module.skipped for module in corpus.modules if module.skipped} | dict(set_aside)
    return [Skipped(module=name, reason=reason) for name, reason in reasons.items()]


def summarise(
    run: Opened,
    modules: Modules,
    in_use: BuiltFromObjects,
    publication: Publication,
    rounds: Sequence[Round],
    budget: Budget,
) -> Report:
    services, baseline = run.services, modules.baseline
    plain, before, after, linker = baseline.plain, baseline.plain.program, in_use.program, baseline.terms.linker
    skipped = skipped_modules(plain.corpus, services.collector.set_aside)
    saved = {name: before.cost_of(before[name]) - after.cost_of(after[name]) for name in plain.inputs}
    return Report(
        modules=len(plain.corpus.modules) - len(skipped),
        skipped=skipped,
        reproduce={one.module: command for one in skipped if (command := _reproduce(run, baseline, one.module))},
        baseline_bytes=plain.size,
        optimized_bytes=in_use.size,
        measured="linked" if linker else "estimated",
        check="passed" if linker and linker.check_command else "none",
        published=publication.is_new,
        outcome=publication.outcome,
        withdrawal=publication.withdrawal,
        held_out=_held_out(modules),
        estimated_saved_bytes=before.size - after.size,
        winners={name: saved[name] for name in heapq.nlargest(_WINNERS, saved, saved.__getitem__) if saved[name] > 0},
        rounds=list(rounds),
        notes=services.progress.notes,
        workspace=str(services.folder),
        seconds=budget.elapsed,
    )


def _held_out(modules: Modules) -> HeldOut | None:
    policies, plain = modules.policies.get(inlining.NAME), modules.baseline.plain.program
    names, by_policy = held_out(modules.baseline.asking), policies and policies.tried and policies.tried.program
    if not (names and by_policy):
        return None
    return HeldOut(
        modules=len(names),
        baseline_bytes=sum(plain.cost_of(plain[name]) for name in names),
        policy_bytes=sum(by_policy.cost_of(by_policy[name]) for name in names),
    )


def _reproduce(run: Opened, baseline: Baseline, name: str) -> str | None:
    """A shell command that repeats the compile which failed, or the one that the build makes."""
    if name in baseline.plain.units and baseline.plain.units[name].compiler.toolchain.takes_advice:
        return shlex.join(["trimtab", "reproduce", "--workspace", str(run.workspace.folder), "--", name])
    return run.build.shell_command(name)
