"""A build may check an image's size itself, after the link, as U-Boot and Zephyr do. That counts as an overflow."""

import dataclasses
import re

from trimtab.build.recorded import read_steps
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.builds.regions import Region

_SAYS_TOO_LARGE = re.compile(
    r"too (big|large|much)|exceed|overflow(ed|s)|n.t fit|not fit|(larger|bigger|greater) than|over .{,9}limit",
    re.IGNORECASE,
)
_OF_AN_IMAGE = re.compile(
    r"size(?! limit exceeded)|bytes|flash|rom\b|image|binary|firmware|slot|partition|\.(bin|elf|img|hex)\b",
    re.IGNORECASE,
)
_LAST_LINES = 12


def note_a_failed_size_check(journal: Journal, printed: str) -> None:
    """After a build that has failed. It is put down to the last link, if no command of the compiler's failed."""
    steps = list(zip(journal.entries(), read_steps(journal), strict=True))
    links = [(entry, step) for entry, step in steps if step.is_link]
    says_so = any(
        _SAYS_TOO_LARGE.search(one) and _OF_AN_IMAGE.search(one) for one in printed.splitlines()[-_LAST_LINES:]
    )
    if says_so and links and all(step.digest for _, step in steps):
        entry, link = links[-1]
        if link.with_symbols and not any(region.lack for _, step in links for region in step.regions):
            regions = [*link.regions, Region.of_failed_check("the build's own check of its size")]
            journal.write(entry, dataclasses.replace(link, regions=regions))
