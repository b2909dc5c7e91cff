"""Extract the corpus, and measure the build as it stands."""

import contextlib
import dataclasses
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from trimtab.build.corpus import Corpus, Module
from trimtab.build.extractor import BITCODE
from trimtab.build.link import Hung, Linker, Rejected
from trimtab.build.plan import with_fix
from trimtab.build.units import LinkInput, Unit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import is_outage
from trimtab.collect.compiled import PLAIN, Compiled
from trimtab.collect.episode import Episode
from trimtab.collect.program import Program
from trimtab.collect.requests import Compile
from trimtab.errors import UserError
from trimtab.objects.atoms import ObjectGraph, read_atoms
from trimtab.objects.cost import assume_linkage, infer_linkage
from trimtab.objects.linked import defined_symbols
from trimtab.pipeline.host import Opened
from trimtab.pipeline.services import Services
from trimtab.runtime.process import PATIENT_SECONDS
from trimtab.runtime.safeguards.objects import guarantees_of
from trimtab.runtime.safeguards.reference import NO_RULES, ModuleRules
from trimtab.settings.models import RunOptions


@dataclasses.dataclass(frozen=True)
class PlainBuild:
    corpus: Corpus
    inputs: Mapping[str, LinkInput]
    """All that is linked, by name, in link order."""
    units: Mapping[str, Unit]
    """Those of them that can be advised, each with its guarantees."""
    program: Program
    size: int
    """Linked or, without a link command, estimated."""
    check_seconds: float
    """How long it took to link and check."""


def write_objects(inputs: Mapping[str, LinkInput], compiles: Mapping[str, Compiled], folder: Path) -> list[Path]:
    """They have the names that the build gives them, which a linker script may match."""
    objects = []
    for index, (name, compiled) in enumerate(compiles.items()):
        objects.append(folder / "objects" / str(index) / Path(inputs[name].query.output).name)
        objects[-1].parent.mkdir(parents=True, exist_ok=True)
        objects[-1].write_bytes(compiled.object_code)
    return objects


def extract_corpus(
    run: Opened,
    options: RunOptions,
    budget: Budget,
    essential: Collection[str] = (),
    rules: ModuleRules = NO_RULES,
) -> Corpus:
    build, progress = run.build, run.services.progress
    if build.warning:
        progress.note(build.warning)
    with progress.bar("extract", len(build)) as advance:
        try:
            corpus = build.extract(
                run.workspace.corpus,
                jobs=options.workers,
                time_limit=options.compile_time_limit,
                deadline=time.monotonic() + budget.left,
                essential=essential,
                on_module=advance,
                rules=rules,
            )
        except TimeoutError:
            raise budget.too_short(f"extracting {len(build)} modules") from None
    if any(module.thinlto for module in corpus.modules):
        progress.note(
            "trimtab-cc does not advise ThinLTO's back end. To use what is learnt, export the policy for MLGO."
        )
    return corpus


def compile_all(
    services: Services, name: str, requests: Sequence[Compile], budget: Budget, essential: Collection[str]
) -> dict[str, Compiled]:
    """For a stage that the run cannot do without."""
    batch = services.collector.collect(name, requests, budget, essential=essential)
    if batch.cut:
        raise budget.too_short(f"compiling the {name}")
    for request, fault in batch.faults.items():
        if request.unit.name in essential and is_outage(fault):
            raise UserError(f"{request.unit.name} cannot be compiled just now ({fault}). What was published stays.")
    return batch.by_unit()


def measure_plain_build(
    run: Opened, corpus: Corpus, linker: Linker | None, budget: Budget, essential: Collection[str]
) -> PlainBuild:
    build, services, collector = run.build, run.services, run.services.collector
    units, seconds = build.units(corpus), services.state.get("seconds", dict[str, float]())
    collector.seconds = {name: seconds.get(unit.key, 1.0) for name, unit in units.items()}
    collector.owed = set(services.state.get("owed", list[str]()))
    found = {name: known for name, unit in units.items() if (known := services.cache.recall(unit, PLAIN))}
    missing = [Compile(unit, traced=False) for name, unit in units.items() if name not in found]
    found |= compile_all(services, "baseline", missing, budget, essential)
    if not found:
        name, reason = next(iter(collector.set_aside.items()))
        raise UserError(f"No module could be compiled. {name}, for one: {reason}.")
    if failed := dict(collector.set_aside):  # such as a module whose inline assembly reads a file of the build tree
        with contextlib.suppress(TimeoutError):
            corpus = build.as_built(corpus, failed, collector.time_limit, time.monotonic() + budget.left)
    found |= {module.name: _as_built(corpus, module) for module in corpus.modules if module.skipped and module.content}
    inputs = {name: linked for name, linked in build.link_inputs(corpus).items() if name in found}
    units = {
        name: unit.changed(guarantees=guarantees_of(found[name].object_code))
        for name, unit in inputs.items()
        if isinstance(unit, Unit)
    }
    compiles = {name: found[name] for name in inputs}
    graphs = [compiled.graph for compiled in compiles.values()]
    if not linker:
        if several := _several_programs(compiles):
            services.progress.note(f"The estimate counts all that the objects define, since {several}")
        program = Program(compiles, assume_linkage(graphs))
        return PlainBuild(corpus, inputs, units, program, program.size, 0.0)

    output = services.scratch / "baseline"
    for is_last_try in (False, True):
        started = budget.clock()
        try:
            objects = write_objects(inputs, compiles, output.parent)
            size = linker.link(objects, output, budget.left)
            linker.check(objects, output, max(budget.left, PATIENT_SECONDS) if linker.makes_image else budget.left)
            break
        except Hung:
            raise budget.too_short("linking and checking the unchanged build") from None
        except Rejected as error:
            if is_last_try:
                services.progress.event("check-failed", program="the unchanged build", cause=str(error))
                hint = None if output.exists() else _why_no_link(corpus, compiles, collector.set_aside)
                hint = hint or "Fix the command, or the build, and run again."
                raise UserError(f"On the unchanged build, {error}.\n{hint}") from error
    present, exported = defined_symbols(output)
    linkage = infer_linkage(graphs, present, exported) if present else assume_linkage(graphs, exported)
    return PlainBuild(corpus, inputs, units, Program(compiles, linkage), size, budget.clock() - started)


def _as_built(corpus: Corpus, module: Module) -> Compiled:
    code = (corpus.folder / module.file).read_bytes()
    # An LTO object is linked, but the size of its bitcode says nothing.
    graph = ObjectGraph.empty(module.identity) if code.startswith(BITCODE) else read_atoms(code, module.identity)
    return Compiled(code, graph, Episode.silent(module.key), is_plain=True)


def _several_programs(compiles: Mapping[str, Compiled]) -> str | None:
    mains = [name for name, compiled in compiles.items() if "main" in compiled.graph.strong]
    if len(mains) < 2:
        return None
    return f"{mains[0]} and {mains[1]} both define main. Name the objects of one program with --objects."


def _why_no_link(corpus: Corpus, compiles: Mapping[str, Compiled], set_aside: Mapping[str, str]) -> str | None:
    lost = next((module for module in corpus.modules if module.output and module.name not in compiles), None)
    reason = lost and (lost.skipped or set_aside.get(lost.name))
    return _several_programs(compiles) or (
        f"{lost.name} has no object, as {with_fix(reason)}" if lost and reason else None
    )
