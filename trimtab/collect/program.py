"""The whole program: one chosen compile of each part, and the choice between competing compiles."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Mapping

from trimtab.collect.compiled import Compiled
from trimtab.objects.atoms import Atom, ObjectGraph
from trimtab.objects.cost import Image, Linkage
from trimtab.runtime.advice import EVERY_FILE, Advice
from trimtab.runtime.code_generation import CodeGeneration

_SWEEPS = 3
_HALVINGS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    compiles: Mapping[str, Compiled]
    """By name, in link order."""
    linkage: Linkage

    def __getitem__(self, name: str) -> Compiled:
        return self.compiles[name]

    @functools.cached_property
    def image(self) -> Image:
        return self.image_with({})

    @property
    def size(self) -> int:
        """By the link-aware cost."""
        return self.image.size

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """They tell it from any other version of the program."""
        return tuple(compiled.label for compiled in self.compiles.values())

    @property
    def flags(self) -> tuple[str, ...]:
        """The added flags that most of its parts have."""
        counts = Counter(compiled.flags for compiled in self.compiles.values() if compiled.flags)
        return counts.most_common(1)[0][0] if counts else ()

    def shared_advice(self) -> Advice:
        """The flags and tweaks of its parts, as those of one unit."""
        having, advised = defaultdict(list), [name for name, one in self.compiles.items() if not one.is_plain]
        for name in advised:
            for flag in self[name].flags:
                having[flag].append(name)
        flags = {flag: EVERY_FILE if len(own) == len(self.compiles) else tuple(own) for flag, own in having.items()}
        return Advice(flags_by_source=flags, generation=CodeGeneration.of_all(self[n].generation for n in advised))

    def image_with(self, graphs: Mapping[str, ObjectGraph]) -> Image:
        return Image([graphs.get(name, compiled.graph) for name, compiled in self.compiles.items()], self.linkage)

    def cost_of(self, compiled: Compiled) -> int:
        """The bytes that a compile would answer for, with all other parts as they are."""
        return self.image.marginal(compiled.graph)

    def kept_functions(self, name: str) -> dict[str, Atom]:
        """Those of one part's functions that the link keeps."""
        functions, live = self[name].graph.functions(), self.image.live
        return {function: atom for function, atom in functions.items() if live.get(atom.name) is atom}

    def with_compiles(self, compiles: Mapping[str, Compiled]) -> "Program":
        return Program({**self.compiles, **compiles}, self.linkage) if compiles else self

    def improved_by(self, candidates: Mapping[str, Compiled]) -> "Program":
        """With whichever candidates make it smaller.

        A template goes away only when every user has inlined it, so candidates may win together that
        each lose alone. The search for a combination therefore starts from both ends: none and all.
        """
        if not candidates:
            return self
        from_none = self._descend(candidates)
        from_all = self.with_compiles(candidates)._descend({name: self[name] for name in candidates})
        return min(from_none, from_all, key=lambda program: program.size)

    def _descend(self, others: Mapping[str, Compiled]) -> "Program":
        program = self
        for _ in range(_SWEEPS):
            gains = {
                name: program.cost_of(program[name]) - program.cost_of(other)
                for name, other in others.items()
                if other is not program[name]
            }
            promising = sorted((name for name, gain in gains.items() if gain > 0), key=lambda name: -gains[name])
            for halving in range(_HALVINGS):
                trial = program.with_compiles({name: others[name] for name in promising[: len(promising) >> halving]})
                if trial.size < program.size:
                    program = trial
                    break
            else:
                break
        return program
