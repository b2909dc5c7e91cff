"""Turn advice for all of a build's modules into advice for each."""

import dataclasses
from collections.abc import Collection, Mapping

from trimtab.build.units import Unit
from trimtab.build.vetting import Vetter
from trimtab.collect.call_sites import decisions_by_site
from trimtab.collect.compiled import Compiled
from trimtab.collect.flag_journal import Flags
from trimtab.collect.program import Program
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Default
from trimtab.runtime.code_generation import CodeGeneration


@dataclasses.dataclass(frozen=True)
class ModuleAdvisor:
    units: Mapping[str, Unit]
    """The modules that may be advised."""
    vetter: Vetter
    for_new_sites: Advisor
    """It answers about the calls that other flags bring up."""
    tweaks: dict[str, Collection[str]] = dataclasses.field(default_factory=dict)
    """Those that each module can take."""

    def with_flags(self, name: str, compiled: Compiled, flags: Flags) -> Advice:
        """Inlining that has been learnt is kept, call by call. The flags must be safe already."""
        if not self.units[name].compiler.toolchain.takes_advice:
            return Advice(flags)
        if flags == compiled.flags and not compiled.is_plain:
            return compiled.inlining_advice()
        if compiled.departs:
            return Advice(flags, self.for_new_sites, decisions_by_site(compiled))
        return Advice(flags, Default())

    def safe_flags(self, name: str, compiled: Compiled, flags: Flags) -> Flags:
        """In the order that the compile has, if they are the same."""
        if set(flags) != set(compiled.flags):
            flags = self.vetter.vet(self.units[name], flags).flags
        return compiled.flags if set(flags) == set(compiled.flags) else flags

    def tweaks_of(self, name: str, base: Program, generation: CodeGeneration) -> CodeGeneration:
        """Only the copy of a function that the link keeps gets its tweaks."""
        if not (generation and self.tweaks.get(name)) or base[name].is_plain:
            return CodeGeneration()
        return generation.with_only(self.tweaks[name], base.kept_functions(name))

    def changed(self, advice: Advice, base: Program) -> dict[str, Advice]:
        """For the modules whose compiles in `base` will not do."""
        if advice.by_part:
            return dict(advice.by_part)
        found = {}
        for name in self.units:
            own_flags = (flag for flag, sources in advice.flags_by_source.items() if not sources or name in sources)
            flags = self.safe_flags(name, base[name], tuple(own_flags))
            generation = self.tweaks_of(name, base, advice.generation).without_idle_tweaks()
            if (flags, generation) != (base[name].flags, base[name].generation):
                found[name] = dataclasses.replace(self.with_flags(name, base[name], flags), generation=generation)
        return found
