"""What a run with --build reports."""

from typing import Literal

import pydantic

from trimtab.report.models import NO_RESULT, News, Report
from trimtab.report.program_models import RegionSizes
from trimtab.report.speed_models import Speed


class MenuPart(pydantic.BaseModel):
    flags: str
    saved_bytes: int
    """On top of the parts before it."""
    gives_up: str


class MenuItem(pydantic.BaseModel):
    allow: str
    """The group to name."""
    saved_bytes: int | None
    """With it alone added to the link options. None if there was no time to measure that."""
    gives_up: str
    closes_gap: bool = False
    """Whether it saves at least what the regions still lack."""
    parts: list[MenuPart] = []


class Tried(pydantic.BaseModel):
    """What came of one --try."""

    flags: str
    saved_bytes: int | None
    """Of the build as it stands. None if it could not be measured."""
    failure: str | None = None


class KeptFile(pydantic.BaseModel):
    module: str
    kept_from: Literal["LTO", "everything"]
    cause: str
    reason: str


class PlainFlags(pydantic.BaseModel):
    """What the published flags.mk gave, with no launcher."""

    bytes: int
    fits: bool


class Wear(pydantic.BaseModel):
    """What the published result saved beyond the stock best, before this run searched."""

    last_run_bytes: int
    """When the last run ended."""
    today_bytes: int

    def __str__(self) -> str:
        lost = self.last_run_bytes - self.today_bytes
        if lost <= 0:
            return "None of the gain beyond the stock best had worn off since the last run."
        share = f"{lost / self.last_run_bytes:.0%}"
        return f"Since the last run, {lost:,} bytes ({share}) of the gain beyond the stock best had worn off."


class BuildReport(Report):
    build: str
    stock_bytes: int
    options_bytes: int
    """With this run's link options, and no other advice."""
    menu: list[MenuItem]
    tried: list[Tried] = pydantic.Field(default_factory=list)
    kept: list[KeptFile] = pydantic.Field(default_factory=list)
    kept_bytes: dict[str, int | None] = pydantic.Field(default_factory=dict)
    """By cause, what the link options would save on those files. None if there was no time to measure that."""
    fits: bool = True
    """Whether the user's build now links. If not, the sizes are those of images that overflow."""
    flag_bytes: dict[str, int | None]
    """What comes back if that flag of the published result alone is left out."""
    plain_flags: PlainFlags | None = None
    wear: Wear | None = None
    """None unless the last run left the same result, with a gain beyond the stock best."""
    speed: Speed | None = None
    unguarded_level: str | None = None
    """The build's level, if that is for speed and the result in use was never timed."""
    denial: str | None = None
    """Which result was dropped for a --deny."""

    @property
    def has_result(self) -> bool:
        return self.fits and super().has_result

    def news(self) -> News:
        if not self.fits:
            return News("result withdrawn" if self.withdrawal else "does not fit yet", self._what_lacks())
        if self.denial:
            return News("result dropped", self.denial + " A new result takes its place." * self.published)
        return super().news()

    def _what_lacks(self) -> str:
        lacks = (
            f"{region.name} of {program.path} still lacks {region.lacks:,} bytes"
            f" ({region.baseline - region.size:,} as built)"
            for program in self.programs
            for region in program.regions
            if region.lacks
        )
        failing = (
            f"{program.path} still fails {check}"
            for program in self.programs
            for check, passes in program.size_checks.items()
            if not passes
        )
        overflow = f"It does not fit yet: {'; '.join((*lacks, *failing))}."
        return " ".join(filter(None, [self.withdrawal, self.denial, overflow]))

    def standing(self) -> str:
        if not self.fits:
            in_force = f"Result {self.result} stays in force, but the image no longer fits with it."
            return f"Nothing new is published. {in_force if self.result else NO_RESULT}"
        overflowed = any(region.baseline > region.size for region in self._regions())
        overflowed |= any(program.size_checks for program in self.programs)
        return super().standing() + " With it, the image fits." * overflowed + (f" {self.wear}" if self.wear else "")

    def next_steps(self) -> list[str]:
        if self.fits:
            return super().next_steps()
        has_progress = any(0 < region.lacks < region.baseline - region.size for region in self._regions())
        closing = " or ".join(f"--allow {item.allow}" for item in self.menu if item.closes_gap)
        return [
            *(["The workspace keeps the progress, so run again to go on."] if has_progress else []),
            f"{closing} would close the gap." if closing else "No item of the menu was seen to close the gap alone.",
            *super().next_steps(),
        ]

    def _regions(self) -> list[RegionSizes]:
        return [region for program in self.programs for region in program.regions]
