"""Write a SOURCE's result beside those of the workspace's other selections, and say what was lost by it."""

from collections.abc import Iterator

from trimtab.collect.built import Built
from trimtab.collect.compiled import PLAIN
from trimtab.pipeline.modules.advice import AdvisedModules, script_words
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.pipeline.modules.unit import Modules
from trimtab.pipeline.publication import unchecked_replaces, way_back_to
from trimtab.pipeline.source.evaluator import BuiltFromObjects
from trimtab.results.best import name_in
from trimtab.runtime.fingerprints import parts_fingerprint
from trimtab.settings.choices import FOR_ONE_RUN
from trimtab.workspace.publish import Choice, Result, publish
from trimtab.workspace.results import Selection


def is_in_order(modules: Modules) -> bool:
    """Whether the published result may stay: it keeps the rules, and its outcome is known for every module."""
    baseline = modules.baseline
    earlier, plain = baseline.earlier, baseline.plain
    if not (result := earlier.result) or set(result.keep) != set(baseline.terms.keep):
        return False
    for unit in plain.units.values():
        if not result.suits_the_parts_of(unit.compiler) or result.script_words(unit.query) != script_words(
            modules, unit
        ):
            return False
    only_flags = plain.units.keys() - {
        name for name, unit in plain.units.items() if unit.compiler.toolchain.takes_advice
    }
    others = (plain.inputs[name] for name in plain.inputs.keys() - baseline.published.compiles.keys() - only_flags)
    is_known = all(earlier.labels.get(linked.key) == PLAIN for linked in others)
    return bool(earlier.own) and not baseline.published.dropped and is_known


def losses(baseline: Baseline, best: Built, incumbent: Built | None) -> Iterator[str]:
    """What the published result had and the new one lacks."""
    earlier, linker = baseline.earlier, baseline.terms.linker
    if not earlier.result:
        return
    way_back = way_back_to(earlier.result)
    elsewhere = {name for selection in earlier.others for name in selection.names}
    if gone := sorted(earlier.advised_names - elsewhere - baseline.plain.units.keys()):
        yield f"The advice for {len(gone)} module(s) that this run lacks, such as {gone[0]}, is dropped. {way_back}"
    if any(own.is_linked for own in earlier.own) and not linker:
        yield f"A result that is only estimated takes the place of a linked one. {way_back}"
    elif any(own.is_checked for own in earlier.own) and not (linker and linker.check_command):
        yield unchecked_replaces(earlier.result)
    if earlier.own and earlier.flags and not any(one.flags for one in baseline.published.compiles.values()):
        yield f"The published flags do not apply to today's compiler or commands, and are dropped. {way_back}"
    if incumbent and best.size > incumbent.size:
        yield f"For its better score, the result is {best.size - incumbent.size:,} bytes larger. {way_back}"


def _carried_over(baseline: Baseline) -> Iterator[Choice]:
    """The advice of the other selections, as it is."""
    earlier = baseline.earlier
    names = {name for selection in earlier.others for name in selection.names} - baseline.plain.inputs.keys()
    for entry in earlier.result.entries() if earlier.result and names else ():
        if earlier.result and name_in(entry["module"]) in names:
            flags = () if entry["actions"] is None else earlier.result.flags_of(entry)
            yield Choice(earlier.result.with_protections(entry), earlier.labels[entry["module"]], flags)


def publish_selection(advised: AdvisedModules, built: BuiltFromObjects) -> int:
    baseline = advised.modules.baseline
    plain, terms, linker = baseline.plain, baseline.terms, baseline.terms.linker
    advised.keep_as_published()
    keys = tuple(linked.key for linked in plain.inputs.values())
    own = Selection(keys, is_linked=bool(linker), is_checked=bool(linker and linker.check_command))
    compilers = {unit.compiler for unit in plain.units.values()}
    facts = {
        "baseline_bytes": plain.size,
        "optimized_bytes": built.size,
        "allow": sorted(terms.allowed - FOR_ONE_RUN),
        "keep": list(terms.keep),
        "compiler_versions": sorted({compiler.version for compiler in compilers}),
        "compiler_parts": {compiler.identity: parts_fingerprint(compiler) for compiler in compilers},
    }
    choices, selections = [*advised.choices(), *_carried_over(baseline)], [*baseline.earlier.others, own]
    return publish(advised.modules.services.folder, Result(choices, advised.policies, facts, selections, built.file))
