"""Gather what a run has to report, and write it into the workspace."""

import heapq
import shlex
import time

from trimtab.files import write_atomically, write_json
from trimtab.policy.policy import Policy
from trimtab.results import pages
from trimtab.results.failures import save_failures
from trimtab.results.history import record_night
from trimtab.results.report import HeldOut, Report, Skipped
from trimtab.stages.evaluate import Evaluation
from trimtab.stages.follow import score_ratio
from trimtab.stages.run import Run

_WINNERS = 10


def report(run: Run, evaluation: Evaluation, published: bool) -> Report:
    reasons, best = run.skipped, evaluation.best.selection
    before, alone, after = (run.program.link(run.baseline | results) for results in ({}, run.by_policy, best))
    held = run.by_policy.keys() & set(run.active) - set(run.training)
    held_out = HeldOut(
        modules=len(held),
        baseline_bytes=sum(before.marginal(run.baseline[name].graph) for name in held),
        policy_bytes=sum(alone.marginal(run.by_policy[name].graph) for name in held),
    )
    saved = {name: before.marginal(run.baseline[name].graph) - after.marginal(best[name].graph) for name in best}
    first = run.workspace.first_policy
    return Report(
        modules=len(run.corpus.modules) - len(reasons),
        skipped=[Skipped(module=name, reason=reason) for name, reason in reasons.items()],
        reproduce={name: command for name in reasons if (command := _reproduce(run, name))},
        baseline_bytes=run.baseline_bytes,
        optimized_bytes=evaluation.best.size,
        measured="linked" if run.linker else "estimated",
        check="passed" if run.settings.check else "none",
        published=published,
        policy_bytes=evaluation.policy.size if evaluation.policy else None,
        held_out=held_out if held else None,
        estimated_saved_bytes=before.size - after.size,
        winners={name: saved[name] for name in heapq.nlargest(_WINNERS, saved, saved.__getitem__) if saved[name] > 0},
        pretrained_on=list(Policy.load(first).trained_on) if first.exists() else [],
        rounds=run.rounds,
        notes=run.notes,
        workspace=str(run.workspace.folder),
        seconds=time.monotonic() - run.started,
        score_ratio=score_ratio(run, best),
    )


def _reproduce(run: Run, name: str) -> str | None:
    """A shell command that repeats the compile which failed, or the one that the build makes."""
    if name in run.collector.set_aside and not run.modules[name].skipped:
        return shlex.join(["trimtab", "reproduce", "--workspace", str(run.workspace.folder), "--", name])
    return run.build.shell_command(name)


def write_report(run: Run, found: Report) -> list[pages.Section]:
    folder = run.workspace.folder
    save_failures(run.workspace, run.collector.failing_advice, run.settings.compile_time_limit)
    write_json(folder / "report.json", found.model_dump())
    sections = pages.sections(found, record_night(folder / "history.json", found))
    page = pages.html_page(f"trimtab: {folder.name}", sections)
    write_atomically(folder / "report.html", page.encode(errors="replace"))
    return sections
