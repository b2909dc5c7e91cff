"""Study each program of the plain build for what a smaller version must keep."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from trimtab.build.recorded import Recorded, Shipped
from trimtab.objects.demands import RAM, STACK, Demands, Examined
from trimtab.runtime.builds.findings import Findings, LinkedObject
from trimtab.runtime.builds.journal import Step
from trimtab.runtime.safeguards.comparison import Comparison
from trimtab.runtime.sizes.measure import Sizes, ram_of, source_name
from trimtab.settings.optimize import IMAGE_STACK_GROWTH


@dataclasses.dataclass(frozen=True)
class PlainProgram:
    demands: Demands
    findings: Findings
    sizes: Sizes
    around_recursion: Mapping[str, Collection[str]]
    """For each recursive function, the global symbols of itself and of those that it calls. Empty with no limit."""

    @property
    def is_image(self) -> bool:
        """Whether a linker script lays it out."""
        return self.findings.is_image


def compiled_objects(program: Shipped, findings: Findings) -> Iterator[tuple[Recorded, LinkedObject]]:
    """Each of a link's objects, with the commands that make it. That is the link itself, if it compiles too."""
    by_digest = defaultdict(list)
    for one in program.compiles:
        by_digest[one.step.digest].append(one)
    for linked in findings.objects:
        makers = [program.link] if linked.record.source in program.link.sources else by_digest[linked.digest]
        yield from ((one, linked) for one in makers)


def definitions_in(program: Shipped, findings: Findings) -> Iterator[tuple[str, Recorded]]:
    """Each function and variable, static or not, with each command that compiles one of that name."""
    return ((name, one) for one, linked in compiled_objects(program, findings) for name in linked.names)


def with_symbols(link: Step) -> bytes:
    """What a link made, before anything stripped it."""
    return Path(link.with_symbols or link.output).read_bytes()


def study(program: Shipped, allowed: Collection[str], most_stack_growth: int | None) -> PlainProgram:
    """Without `most_stack_growth`, only an image's stack is limited."""
    link = program.link
    plain, findings = Examined(with_symbols(link.step)), link.step.findings
    assert findings
    if most_stack_growth is None and findings.is_image and STACK not in allowed:
        most_stack_growth = IMAGE_STACK_GROWTH
    placed, calls = (findings.placed, plain.graph) if findings.is_image else (None, None)
    demands = Demands(
        comparison=Comparison.of(plain.linked, link.command, findings.sections, findings.marks, placed, calls),
        plain_stack=plain.stack,
        most_ram=ram_of(plain.linked.elf) if findings.is_image and RAM not in allowed else None,
        most_stack_growth=most_stack_growth,
        allows_unbounded_stack=STACK in allowed,
        plain_regions=link.step.regions,
    )
    limits_recursion = demands.limits_stack and STACK not in allowed
    return PlainProgram(
        demands, findings, Sizes.of(plain.content), _around_recursion(plain) if limits_recursion else {}
    )


def _around_recursion(plain: Examined) -> dict[str, set[str]]:
    assert plain.graph and plain.stack
    found = defaultdict[str, set[str]](set)
    for start, routine in plain.graph.routines.items():
        if (name := source_name(routine.name)) in plain.stack.possibly_recursive_calls:
            symbols = (symbol for one in (start, *routine.calls) for symbol in plain.linked.functions.get(one, ()))
            found[name] |= {symbol.name for symbol in symbols if symbol.binding}
    return dict(found)
