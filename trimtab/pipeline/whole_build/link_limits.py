"""Which LTO links must keep the linker's own pipeline."""

from trimtab.build.recorded import Shipped
from trimtab.pipeline.whole_build.start import Start

_NEEDS_LTOS_OWN_PIPELINE = r"-fsanitize=.*cfi.*|-fwhole-program-vtables|-fvirtual-function-elimination"


def why_left_alone(start: Start, program: Shipped, *, has_lto: bool) -> str | None:
    if frozen := start.builder.rule_maker.kept.why_own_lto_stays(program):
        return frozen.reason
    flags = (one.command.last(_NEEDS_LTOS_OWN_PIPELINE) for one in (*program.compiles, program.link) if has_lto)
    flag = next(filter(None, flags), None)
    return f"{flag} needs the linker's own passes" if flag else None
