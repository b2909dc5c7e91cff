"""Some builds link an image, make tables from it, and link again with those, as Zephyr and Linux do.

Such tables may hold addresses, so the two links must be changed alike, and in a way that lays both out alike.
"""

from pathlib import Path

from trimtab.build.recorded import Recorded, RecordedBuild, Shipped
from trimtab.errors import UserError

_SHARED_PART = 0.75
"""Of a trial link's objects, where no `main` tells. It has empty tables in the place of the final ones."""


def earlier_stages(build: RecordedBuild) -> dict[Shipped, list[Shipped]]:
    """Of each image that has any. Call it while the tree is as the recording left it."""
    shipped, stages = {program.link: program for program in build.programs}, dict[Shipped, list[Shipped]]()
    for program in build.programs:
        for earlier in (one for one in build.commands if _may_feed(one, program.link)):
            if earlier not in shipped:
                is_there = Path(earlier.step.output).exists()
                raise UserError(
                    f"{program.name} is linked again after {build.relative(earlier.step.output)}, and tables made in"
                    " between may hold its addresses, so both must change alike. "
                    + ("Name it with --program too." if is_there else "Have the build keep that file.")
                )
            stages.setdefault(program, []).append(shipped[earlier])
    return stages


def _may_feed(earlier: Recorded, later: Recorded) -> bool:
    """Whether both link the same program as an image, and the later reads a file that was made in between."""
    first, second = earlier.step.findings, later.step.findings
    if earlier is later or not (first and second and first.is_image and second.is_image and earlier.step.with_symbols):
        return False
    in_second = {one.record.source for one in second.objects}
    telling = [one for one in first.objects if "main" in one.names] or first.objects
    if {one.digest for one in first.objects}.isdisjoint(one.digest for one in second.objects):
        return False  # it is the same program for another board
    if not telling or sum(one.record.source in in_second for one in telling) < _SHARED_PART * len(telling):
        return False
    linked_at = Path(earlier.step.with_symbols).stat().st_mtime_ns
    inputs = (Path(later.step.directory, name) for name in (*second.reads, *later.sources))
    ours = Path(earlier.step.with_symbols).parents[1]  # where the objects lie of a link that compiles too
    return any(path.exists() and path.stat().st_mtime_ns > linked_at for path in inputs if ours not in path.parents)
