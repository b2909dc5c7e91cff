"""What a run with --build reports."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pydantic

from trimtab.report.models import Report, change
from trimtab.report.program_models import ProgramSizes


class MenuItem(pydantic.BaseModel):
    allow: str
    """The group to name."""
    saved_bytes: int | None
    """With it alone added to the link options. None if there was no time to measure that."""
    gives_up: str
    closes_gap: bool = False
    """Whether it saves at least what the regions still lack."""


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


class Table(NamedTuple):
    key: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text: Sequence[str] = ()


class BuildReport(Report):
    build: str
    stock_bytes: int
    options_bytes: int
    """With this run's link options, and no other advice."""
    menu: list[MenuItem]
    fits: bool = True
    """Whether the user's build now links. If not, the sizes are those of images that overflow."""
    flag_bytes: dict[str, int | None]
    """What comes back if that flag of the published result alone is left out."""
    plain_flags: PlainFlags | None = None
    wear: Wear | None = None
    """None unless the last run left the same result, with a gain beyond the stock best."""

    def rows(self) -> list[tuple[str, str, str]]:
        sizes = {"Stock best": self.stock_bytes, "Link options": self.options_bytes}
        if self.plain_flags:
            sizes["Plain flags, with no launcher" + " (does not fit)" * (not self.plain_flags.fits)] = (
                self.plain_flags.bytes
            )
        sizes["trimtab"] = self.optimized_bytes
        changed = [(label, f"{size:,}", change(size, self.baseline_bytes)) for label, size in sizes.items()]
        saved = self.stock_bytes - self.optimized_bytes
        beyond = "trimtab, against the stock best", f"{-saved:+,}", change(self.optimized_bytes, self.stock_bytes)
        return [("The build as it stands", f"{self.baseline_bytes:,}", ""), *changed, beyond]

    def verdict(self) -> str:
        regions = [(program, region) for program in self.programs for region in program.regions]
        if self.fits:
            overflowed = any(region.baseline > region.size for _, region in regions)
            return "It now fits. " * overflowed + super().verdict() + (f" {self.wear}" if self.wear else "")
        lacks = (
            f"{region.name} of {program.path} still lacks {region.lacks:,} bytes"
            f" ({region.baseline - region.size:,} as built)"
            for program, region in regions
            if region.lacks
        )
        has_progress = any(0 < region.lacks < region.baseline - region.size for _, region in regions)
        closing = " or ".join(f"--allow {item.allow}" for item in self.menu if item.closes_gap)
        way_on = (
            f"{closing} would close the gap." if closing else "No item of the menu was seen to close the gap alone."
        )
        sentences = (
            self.withdrawal,
            f"It does not fit yet: {'; '.join(lacks)}.",
            "Nothing new is published.",
            "The workspace keeps the progress, so run again to go on." * has_progress,
            way_on,
        )
        return " ".join(filter(None, sentences))

    def tables(self) -> list[Table]:
        """What follows the closing table. Some may have no rows."""
        programs = "program", "as built", "stock best", "trimtab", "RAM", "stack", "link options"
        regions = "program", "region", "size", "as built", "trimtab", "free"
        menu = "--allow", "bytes that it would save", "what it gives up"
        flags = sorted(self.flag_bytes.items(), key=lambda pair: -(pair[1] or 0))
        return [
            Table("programs", "Programs", programs, list(map(_program_row, self.programs)), list(self._on_the_stack())),
            Table("regions", "Memory regions", regions, list(self._region_rows())),
            Table("flags", "Flags", ("flag", "bytes that it saves"), [(flag, _bytes(saved)) for flag, saved in flags]),
            Table("menu", "What more is on offer", menu, list(map(_menu_row, self.menu))),
        ]

    def _on_the_stack(self) -> Iterator[str]:
        for program in self.programs:
            if program.stack and (caveats := " ".join(program.stack.caveats())):
                yield f"The stack of {program.path}: {caveats}"

    def _region_rows(self) -> Iterator[tuple[str, ...]]:
        for program in self.programs:
            for one in program.regions:
                sizes = one.size, one.baseline, one.optimized, one.size - one.optimized
                yield program.path, one.name, *map(_bytes, sizes)


def _bytes(count: int | None) -> str:
    return "not measured" if count is None else f"{count:,}"


def _program_row(one: ProgramSizes) -> tuple[str, ...]:
    sizes = map(_bytes, (one.baseline_bytes, one.stock_bytes, one.optimized_bytes))
    stack = " to ".join(map(_bytes, one.stack_bytes.values())) if one.stack else _bytes(None)
    return one.path, *sizes, str(one.ram_bytes), stack, ", ".join(one.options)


def _menu_row(item: MenuItem) -> tuple[str, ...]:
    return item.allow, _bytes(item.saved_bytes) + ", which closes the gap" * item.closes_gap, item.gives_up
