"""What a flag search reports."""

from collections.abc import Mapping

from trimtab.files import write_atomically
from trimtab.flags.groups import UNSAFE, group_of
from trimtab.flags.names import option_name
from trimtab.flags.reduce import worth
from trimtab.results.report import FlagsReport
from trimtab.settings import FlagSettings
from trimtab.stages import summary
from trimtab.stages.evaluate import Evaluation
from trimtab.stages.tuning.search import Tuning


def report(tuning: Tuning, evaluation: Evaluation, published: bool) -> FlagsReport:
    run, (_, top) = tuning.run, tuning.ranking()[0]
    flags = max(result.tuning for result in evaluation.best.selection.values())
    flag_bytes = worth(flags, tuning.measure)
    for group, unsafe in UNSAFE.items():
        used = [flag for flag in flags if group_of(option_name(flag)) == group]
        if used:
            saved = sum(flag_bytes[flag] or 0 for flag in used)
            run.note(f"The unsafe group {group} saves {saved:,} bytes with {' '.join(used)}. {unsafe.risk}")
        elif group in tuning.settings.allow:
            run.note(f"The unsafe group {group} was allowed, but the result uses none of it.")
    return FlagsReport(
        **dict(summary.report(run, evaluation, published)),
        flags=list(flags),
        flag_bytes=flag_bytes,
        search=tuning.settings.search,
        objective=tuning.settings.measure,
        options=len(tuning.space.options),
        candidates=tuning.count,
        failed_candidates=sum(outcome.failed for outcome in tuning.seen.values()),
        start_size=int(tuning.reference.size),
        best_size=int(top.size),
        scale=tuning.reference.size / max(top.size, 1),
    )


def combine(reports: Mapping[str, FlagsReport], settings: FlagSettings) -> FlagsReport:
    """One report for all the benchmarks, and one log if it is asked for."""
    if settings.log:
        logs = (settings.path(one.workspace) / "flags" / "log.csv" for one in reports.values())
        write_atomically(settings.path(settings.log), b"".join(log.read_bytes() for log in logs))
    first, *others = every = list(reports.values())
    if not others:
        return first
    summed = ("modules", "baseline_bytes", "optimized_bytes", "estimated_saved_bytes", "seconds")
    summed += ("candidates", "failed_candidates", "start_size", "best_size")  # type: ignore[assignment]
    totals = {name: sum(getattr(one, name) for one in every) for name in summed}
    return first.model_copy(
        update=totals
        | {name: [] for name in ("flags", "rounds", "notes")}
        | {name: {} for name in ("flag_bytes", "winners", "reproduce")}
        | {
            "skipped": [skipped for one in every for skipped in one.skipped],
            "measured": "linked" if all(one.measured == "linked" for one in every) else "estimated",
            "check": "passed" if all(one.check == "passed" for one in every) else "none",
            "published": any(one.published for one in every),
            "scale": totals["start_size"] / max(totals["best_size"], 1),
            "workspace": str(settings.folder),
            "benchmarks": dict(reports),
        }
    )
