"""Extract the corpus and measure the build as it stands. If this fails, the workspace is left as it was."""

import contextlib
import dataclasses
import time

from trimtab.collect.advisors import Default
from trimtab.collect.episode import Episode
from trimtab.collect.job import Result
from trimtab.corpus.corpus import Corpus, Module
from trimtab.corpus.extractor import BITCODE
from trimtab.corpus.plan import with_fix
from trimtab.errors import UserError
from trimtab.results.workspace import PLAIN, keep_newest
from trimtab.search.cost import Linkage, assume_linkage, infer_linkage
from trimtab.search.program import Program
from trimtab.settings import FlagSettings, Problem
from trimtab.stages.flags_in_use import adopt_flags
from trimtab.stages.run import Run
from trimtab.toolchain.atoms import ObjectGraph, read_atoms
from trimtab.toolchain.link import Rejected, TimedOut, defined_symbols

_BOARD_RUNS_KEPT = 30
_EVALUATIONS = 4
_CLOSING_SECONDS = 6.0
_SECONDS_A_MODULE = 0.02


def extract_corpus(run: Run) -> None:
    settings = run.settings
    if warning := run.build.warning:
        run.note(warning)
    with run.progress.bar("extract", len(run.build)) as advance:
        try:
            corpus = run.build.extract(
                run.workspace.corpus,
                jobs=settings.workers,
                time_limit=settings.compile_time_limit,
                deadline=run.ends,
                on_module=advance,
            )
        except TimeoutError:
            raise run.too_short(f"extracting {len(run.build)} modules") from None
    if any(module.thinlto for module in corpus.modules):
        run.note("trimtab-cc does not advise ThinLTO's back end. To use what is learnt, export the policy for MLGO.")
    _adopt(run, corpus)
    adopt_flags(run)


def _adopt(run: Run, corpus: Corpus) -> None:
    run.corpus, run.modules = corpus, {module.name: module for module in corpus.modules if module.content}


def measure_baseline(run: Run) -> None:
    """Compile plainly, link and check, and record the compiler's own decisions."""
    state, usable = run.workspace.state, run.corpus.usable
    run.collector.seconds = {module.name: state.seconds.get(module.key, 1.0) for module in usable}
    run.collector.owed = set(state.owed)
    found = _compile(run, "baseline", {module.name: PLAIN for module in usable})
    if failed := dict(run.collector.set_aside):
        # Such as a module whose inline assembly reads a file of the build tree.
        with contextlib.suppress(TimeoutError):
            _adopt(run, run.build.as_built(run.corpus, failed, run.settings.compile_time_limit, run.ends))
    found |= {name: _as_built(run, module) for name, module in run.modules.items() if module.skipped}
    run.baseline = {name: found[name] for name in run.modules if name in found}
    linkage = _link_baseline(run)
    advised = [module for module in run.corpus.usable if module.name in found and not module.preprocessed]
    labels = {module.name: state.default.get(module.key) for module in advised}
    run.default = _compile(run, "default traces", labels)
    needs_inlining = run.settings.problem is Problem.INLINING and not isinstance(run.settings, FlagSettings)
    if not run.active if needs_inlining else not run.default and not any(m.preprocessed for m in run.corpus.usable):
        cause = next((f"{name}: {why}" for name, why in run.collector.set_aside.items()), None)
        raise UserError(
            f"No module could be compiled with an advisor. {cause}."
            if cause
            else "The compiler has no inlining decision to make in this build, so there is nothing to optimise."
        )
    run.program = Program(run.baseline | run.default, linkage)
    run.baseline_cost = run.program.link(run.baseline).size
    if not run.linker:
        run.baseline_bytes = run.baseline_cost
    run.reserve = _EVALUATIONS * run.check_seconds + _CLOSING_SECONDS + _SECONDS_A_MODULE * len(usable)
    if run.left < run.collector.wall_seconds(run.active):
        raise run.too_short("measuring the baseline, with no time left for one pass of the policy")
    for name, result in (*run.baseline.items(), *run.default.items()):
        run.store(name, result)
    state.default = {run.modules[name].key: run.label(name, result) for name, result in run.default.items()}
    run.workspace.accept()
    run.corpus.save()
    run.workspace.save_state()
    keep_newest(run.board.folder, "events.*", _BOARD_RUNS_KEPT)


def _compile(run: Run, stage: str, labels: dict[str, str | None]) -> dict[str, Result]:
    known = {name: found for name, label in labels.items() if (found := run.recall(name, label))}
    jobs = [
        dataclasses.replace(run.job(name, None, traced=False), tuning=())
        if label == PLAIN
        else run.job(name, Default())
        for name, label in labels.items()
        if name not in known
    ]
    batch = run.collector.collect(stage, jobs, until=run.ends)
    if batch.cut:
        raise run.too_short(f"compiling the {stage}")
    known |= batch.by_module()
    return {name: known[name] for name in labels if name in known}


def _as_built(run: Run, module: Module) -> Result:
    code = (run.corpus.folder / module.file).read_bytes()
    # An LTO object is linked, but the size of its bitcode says nothing.
    graph = ObjectGraph.empty(module.identity) if code.startswith(BITCODE) else read_atoms(code, module.identity)
    return Result(Episode.silent(module.key), code, graph)


def _several_programs(run: Run) -> str | None:
    mains = [name for name, result in run.baseline.items() if "main" in result.graph.strong]
    if len(mains) < 2:
        return None
    return f"{mains[0]} and {mains[1]} both define main. Name the objects of one program with --objects."


def _why_no_link(run: Run) -> str | None:
    lost = (module.name for module in run.corpus.modules if module.output and module.name not in run.baseline)
    name = next(lost, None)
    return _several_programs(run) or (name and f"{name} has no object, as {with_fix(run.skipped[name])}")


def _link_baseline(run: Run) -> Linkage:
    graphs = [result.graph for result in run.baseline.values()]
    if not run.linker:
        if several := _several_programs(run):
            run.note(f"The estimate counts all that the objects define, since {several}")
        return assume_linkage(graphs)
    objects = run.objects(run.baseline)
    started, output = time.monotonic(), run.scratch / "baseline"
    hint = _why_no_link(run)
    try:
        run.baseline_bytes = run.linker.link(objects, output, run.left)
        hint = None
        run.linker.check(objects, output, run.left)
    except TimedOut:
        raise run.too_short("linking and checking the unchanged build") from None
    except Rejected as error:
        run.progress.event("check-failed", program="the unchanged build", cause=str(error))
        hint = hint or "Fix the command, or the build, and run again."
        raise UserError(f"On the unchanged build, {error}.\n{hint}") from error
    run.check_seconds = time.monotonic() - started
    present, exported = (defined_symbols(output, table) for table in (".symtab", ".dynsym"))
    return infer_linkage(graphs, present, exported) if present else assume_linkage(graphs, exported)
