"""What came of building with a candidate, in a replay or in the user's tree."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from trimtab.build.recorded import Shipped
from trimtab.build.snapshots import Snapshot
from trimtab.collect.trial import State, Trial
from trimtab.objects.demands import Demands, Violation
from trimtab.objects.function_costs import FunctionCost
from trimtab.objects.linked import Footprint
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.findings import Findings
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.builds.regions import Region, lack_of
from trimtab.runtime.safeguards.kept import Kept
from trimtab.runtime.sizes.measure import loadable_of


@dataclasses.dataclass(frozen=True)
class Linked:
    """One program."""

    size: int = 0
    """0 if it could not be made as its rules ask."""
    regions: Sequence[Region] = ()
    violation: Violation | None = None
    kept: Mapping[str, Kept] = dataclasses.field(default_factory=dict)
    """By source, why the link kept a file from something."""
    functions: Mapping[str, FunctionCost] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        content: bytes,
        regions: Sequence[Region],
        findings: Findings | None,
        demands: Demands,
        lifted: Collection[str],
    ) -> "Linked":
        """`lifted` are the causes for which nothing was kept."""
        program = demands.examine(content)
        sizes, frames = Counter[str](), Counter[str]()
        for start, symbols in program.linked.functions.items():
            name = min(symbol.name for symbol in symbols)
            sizes[name] += symbols[0].size
            if demands.limits_stack and program.graph:
                frames[name] = max(frames[name], program.graph.routines[start].frame)
        return cls(
            loadable_of(program.linked.elf),
            regions,
            demands.violation_in(program, regions, lifted),
            {one.record.source: one.kept for one in (findings.objects if findings else ()) if one.kept},
            {name: FunctionCost(size, frames[name]) for name, size in sizes.items()},
        )

    @property
    def is_sound(self) -> bool:
        """Whether it is what its rules ask for, and keeps the safeguards. It may still be over a limit."""
        return not self.violation or bool(self.violation.limit)


def trial_of(advice: Advice, programs: Sequence[Linked]) -> Trial:
    """Of programs that share their advice."""
    for violation in (one.violation for one in programs if one.violation and not one.size):
        return Trial(advice, State.FAILED, failure=violation.reason)
    functions = {name: cost for program in programs for name, cost in program.functions.items()}
    violations = sorted((one.violation for one in programs if one.violation), key=lambda one: bool(one.limit))
    size, lack = sum(one.size for one in programs), sum(lack_of(one.regions) for one in programs)
    return Trial(advice, size=size, lack=lack, violation=next(iter(violations), None), functions=functions)


@dataclasses.dataclass(frozen=True, eq=False)
class Built:
    programs: Mapping[Shipped, Linked]
    seconds: float
    link_replicas: Mapping[Shipped, Path] = dataclasses.field(default_factory=dict)
    """Of each LTO link that can be advised, lld's archive of all that it read. A replay has them only if asked."""

    @property
    def size(self) -> int:
        return sum(linked.size for linked in self.programs.values())

    @property
    def lack(self) -> int:
        """The bytes by which regions overflow."""
        return sum(lack_of(linked.regions) for linked in self.programs.values())

    @property
    def fits(self) -> bool:
        return not self.lack

    @property
    def rank(self) -> tuple[int, int]:
        """The lower is the better."""
        return self.lack, self.size

    @property
    def violation(self) -> str | None:
        """Why it may not be published."""
        reasons = (f"{program.name}: {one.violation.reason}" for program, one in self.programs.items() if one.violation)
        return next(reasons, None)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BuiltInTree(Built):
    journal: Journal
    links: Mapping[Shipped, Step]
    footprints: Mapping[Shipped, Footprint]
    files: Snapshot = dataclasses.field(default_factory=dict)
    """What it made for a release, in a run with a benchmark."""
