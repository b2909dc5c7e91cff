"""The summary for the owner of the program. The terminal, the Prefect artifact and report.html all show this one."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from trimtab.build.plain_flags import MAKEFILE
from trimtab.report.build_models import BuildReport, MenuItem
from trimtab.report.history import minute_of
from trimtab.report.models import FlagsReport, Report, change
from trimtab.report.program_models import ProgramSizes
from trimtab.report.sections import ReportSection
from trimtab.report.speed_models import TimedBuild
from trimtab.runtime.published import CURRENT

_ROWS, _FUNCTIONS, _LONGEST_NAME = 20, 10, 120
_USAGE = "To use the result"
_SEARCHES = {
    "inlining": "Inlining",
    "flags": "Flags, and settings of the code generator",
    "passes": "Passes, chosen by function",
    "outlining": "Outlining",
    "priority": "Register allocation: priority",
    "eviction": "Register allocation: eviction",
}


def summary_sections(report: Report) -> list[ReportSection]:
    """Those that have something to show."""
    found = [_result(report), _earnings(report)]
    if isinstance(report, BuildReport):
        found += [*_speed(report), _programs(report), _regions(report), _functions(report)]
    if isinstance(report, BuildReport | FlagsReport):
        found.append(flags_section(report))
    winners = [(name, f"{saved:,}") for name, saved in report.winners.items()]
    found += [ReportSection("The modules that shrank most", (), ("module", "bytes saved, estimated"), winners)]
    found += (
        [_kept(report), _menu(report), _tried(report), _hanging(report)]
        if isinstance(report, BuildReport)
        else [_skipped(report)]
    )
    return [section for section in found if section.rows] + [ReportSection("Notes", report.notes[:_ROWS])] * bool(
        report.notes
    )


def run_label(run: str | None, ended: str) -> str:
    return f"{f'run {run}' if run else 'the run'} of {minute_of(ended)} UTC"


def _bytes(count: int | None) -> str:
    return "not measured" if count is None else f"{count:,}"


def _result(report: Report) -> ReportSection:
    sizes = {"As built": report.baseline_bytes, "Stock best": report.stock_bytes}
    if isinstance(report, BuildReport) and report.plain_flags:
        sizes["Plain flags, with no launcher" + " (does not fit)" * (not report.plain_flags.fits)] = (
            report.plain_flags.bytes
        )
    sizes |= {"Before this run": report.previous_bytes, "Now": report.optimized_bytes}
    bases = {"against as built": report.baseline_bytes}
    bases |= {"against the stock best": report.stock_bytes} if report.stock_bytes else {}
    rows = [
        (label, f"{size:,}", *(change(size, base) if size != base else "" for base in bases.values()))
        for label, size in sizes.items()
        if size is not None
    ]
    text = [report.news().sentence, report.standing(), *report.next_steps()]
    if isinstance(report, BuildReport) and report.speed:
        text.append(str(report.speed))
    elif isinstance(report, BuildReport) and report.unguarded_level:
        text.append(
            f"The build is at {report.unguarded_level}, and speed was not guarded: the result may be much slower."
            " To guard it, give --benchmark with a command to time, and --max-slowdown."
        )
    text += [f"This is {run_label(report.run, report.finished)}."] if report.finished else []
    return ReportSection("Result", text, ("build", f"{report.measured} bytes", *bases), rows)


def usage_section(report: Report) -> ReportSection | None:
    """How to build with the result, if there is one."""
    if not report.has_result:
        return None
    export = f"export TRIMTAB_WORKSPACE={shlex.quote(report.workspace)}"
    if not isinstance(report, BuildReport):
        text = ["Build through trimtab-cc: with CMake, or with Make and your own compilers."]
        cmake = "cmake -DCMAKE_C_COMPILER_LAUNCHER=trimtab-cc -DCMAKE_CXX_COMPILER_LAUNCHER=trimtab-cc ..."
        return ReportSection(_USAGE, text, commands=[export, cmake, 'make CC="trimtab-cc $CC" CXX="trimtab-cc $CXX"'])
    text = ["Rebuild from clean, with the commands below. `trimtab export` brings a bundle up to date."]
    if report.plain_flags and report.plain_flags.fits and report.plain_flags.bytes < report.baseline_bytes:
        text.append(f"To do without the launcher, take the flags from {Path(report.workspace) / CURRENT / MAKEFILE}.")
    return ReportSection(_USAGE, text, commands=[export, report.build])


def _earnings(report: Report) -> ReportSection:
    """The rows add up to the total."""
    total, rows = report.baseline_bytes - report.optimized_bytes, dict[str, int]()
    if isinstance(report, BuildReport) and report.options_bytes <= report.stock_bytes:
        rows["The usual size flags"] = report.baseline_bytes - report.stock_bytes
        rows["More link options"] = report.stock_bytes - report.options_bytes
    elif isinstance(report, BuildReport):
        rows["The link options that are allowed"] = report.baseline_bytes - report.options_bytes
    if report.published:
        rows |= {f"{_SEARCHES.get(name, name)}, in this run": saved for name, saved in report.earned.items()}
    rows["Earlier runs, and what was learnt on other programs"] = total - sum(rows.values())
    text = ["The rows for this run's searches are estimates, and the last row takes up their error."]
    text *= bool(report.published and report.earned)
    cells = [(label, f"{saved:,}") for label, saved in rows.items() if saved and total]
    return ReportSection("What earned the bytes", text, ("what", "bytes saved"), cells)


def _speed(report: BuildReport) -> Iterator[ReportSection]:
    if not (speed := report.speed):
        return
    builds = [*speed.stock_builds, TimedBuild(name="trimtab", bytes=report.optimized_bytes, slowdown=speed.slowdown)]
    rows = [
        (one.name + ", the stock best" * (one.name == speed.stock_best), _bytes(one.bytes), f"{one.slowdown:+.1f}%")
        for one in builds
    ]
    text = ["The stock best is the smallest stock build that is within the limit."]
    text += [f"At {one.slowdown:+.1f}%, about {one.saved_bytes:,} more bytes could go." for one in speed.looser]
    yield ReportSection("Size against speed", text, ("build", "bytes", "cost"), rows)
    more = [f"{len(speed.fast_functions) - _ROWS:,} more"] * (len(speed.fast_functions) > _ROWS)
    names = [(_shortened(name),) for name in (*speed.fast_functions[:_ROWS], *more)]
    own_level = "These keep the build's own level, and with GCC so do the C++ files that they are in."
    level = f"Clang compiles these at {speed.fast_level}." if speed.fast_level else own_level
    yield ReportSection("Kept fast", [level], ("function",), names)


def _programs(report: BuildReport) -> ReportSection:
    header = "program", "as built", "stock best", "now", "RAM", "stack"
    text = [*_on_the_options(report), *_on_the_stack(report)]
    return ReportSection("Programs", text, header, list(map(_program_row, report.programs)))


def _program_row(one: ProgramSizes) -> tuple[str, ...]:
    sizes = map(_bytes, (one.baseline_bytes, one.stock_bytes, one.optimized_bytes))
    return one.path, *sizes, str(one.ram_bytes), _stack_cell(one)


def _stack_cell(program: ProgramSizes) -> str:
    if not program.stack:
        return _bytes(None)
    if None in program.stack_bytes.values():
        return "unknown"
    figures = " to ".join(map(_bytes, program.stack_bytes.values()))
    return f"{figures}, or more" if program.stack.may_be_more else figures


def _on_the_options(report: BuildReport) -> Iterator[str]:
    having = defaultdict(list)
    for program in report.programs:
        having[", ".join(program.options)].append(program.path)
    return (f"The link options of {', '.join(paths)}: {options}." for options, paths in having.items() if options)


def _on_the_stack(report: BuildReport) -> Iterator[str]:
    for program in report.programs:
        if program.stack and (caveats := " ".join(program.stack.caveats())):
            yield f"The stack of {program.path}: {caveats}"


def _regions(report: BuildReport) -> ReportSection:
    rows = [
        (program.path, one.name, *map(_bytes, (one.size, one.baseline, one.optimized, one.size - one.optimized)))
        for program in report.programs
        for one in program.regions
    ]
    return ReportSection("Memory regions", (), ("program", "region", "size", "as built", "now", "free"), rows)


def _functions(report: BuildReport) -> ReportSection:
    changed = [(program, name, sizes) for program in report.programs for name, sizes in program.functions.items()]
    changed.sort(key=lambda one: -abs(one[2].optimized - one[2].baseline))
    rows = []
    for program, name, sizes in changed[:_FUNCTIONS]:
        label = _shortened(name) + f", in {program.path}" * (len(report.programs) > 1)
        rows.append((label, f"{sizes.baseline:,}", f"{sizes.optimized:,}", f"{sizes.optimized - sizes.baseline:+,}"))
    text = [
        "A function grows when others are inlined into it, and has 0 bytes when it is inlined everywhere or unused."
    ]
    return ReportSection("The functions that changed most", text, ("function", "as built", "now", "change"), rows)


def flags_section(report: BuildReport | FlagsReport) -> ReportSection:
    ordered = sorted(report.flag_bytes.items(), key=lambda pair: -(pair[1] or 0))
    return ReportSection(
        "Flags", (), ("flag", "bytes that it saves"), [(flag, _bytes(saved)) for flag, saved in ordered]
    )


def _skipped(report: Report) -> ReportSection:
    shown, more = report.skipped[:_ROWS], len(report.skipped) - _ROWS
    commands = [report.reproduce[one.module] for one in shown if one.module in report.reproduce]
    text = [
        "These are compiled as your build has them." + " The commands below repeat their compiles." * bool(commands)
    ]
    text += [f"report.json in the workspace lists {more:,} more."] if more > 0 else []
    return ReportSection("Skipped", text, ("module", "reason"), [(one.module, one.reason) for one in shown], commands)


def _kept(report: BuildReport) -> ReportSection:
    shown, more = report.kept[:_ROWS], len(report.kept) - _ROWS
    text = ["A file that is kept from everything is linked as your build compiles it."]
    for cause, saved in report.kept_bytes.items():
        cost = "was not measured" if saved is None else f"is {saved:,} bytes, with the link options alone"
        text.append(f"The cost of keeping those with the cause {cause} {cost}.")
    text += [f"report.json in the workspace lists {more:,} more."] if more > 0 else []
    rows = [(one.module, one.kept_from, one.cause, one.reason) for one in shown]
    return ReportSection("Kept files", text, ("file", "kept from", "cause", "reason"), rows)


def _menu(report: BuildReport) -> ReportSection:
    def rows(item: MenuItem) -> Iterator[tuple[str, ...]]:
        saved = _bytes(item.saved_bytes) + ", which closes the gap" * item.closes_gap
        yield item.allow, saved, "All that the next rows do." if item.parts else item.gives_up
        yield from ((f"of that, {part.flags}", _bytes(part.saved_bytes), part.gives_up) for part in item.parts)

    header = "--allow", "bytes that it would save", "what it gives up"
    return ReportSection("What more is on offer", (), header, [row for item in report.menu for row in rows(item)])


def _tried(report: BuildReport) -> ReportSection:
    text = ["Each was added alone to the build as it stands. None is checked, or published."]
    rows = [(one.flags, _bytes(one.saved_bytes), one.failure or "") for one in report.tried]
    return ReportSection("Your own switches", text, ("--try", "bytes that it would save", "why it has no price"), rows)


def _hanging(report: BuildReport) -> ReportSection:
    each = [(program, one) for program in report.programs for one in program.hanging]
    rows = [
        (
            f"{_shortened(one.name)}, of {one.file}" + f", in {program.path}" * (len(report.programs) > 1),
            _bytes(one.bytes),
            _shortened(one.only_for),
        )
        for program, one in sorted(each, key=lambda pair: -pair[1].bytes)[:_FUNCTIONS]
    ]
    text = ["As built. The bytes count all that would go with it, so rows may overlap. trimtab-size --why tells more."]
    return ReportSection("What hangs on a single reference", text, ("what", "bytes", "is here only for"), rows)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
