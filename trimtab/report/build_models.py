"""What a run with --build reports."""

from typing import ClassVar

import pydantic

from trimtab.report.models import Report, change


class MenuItem(pydantic.BaseModel):
    allow: str
    """The group to name."""
    saved_bytes: int | None
    """With it alone added to the link options. None if there was no time to measure that."""
    gives_up: str


class BuildReport(Report):
    PROGRAM_HEADER: ClassVar = ("program", "as built", "stock best", "trimtab", "RAM", "link options")
    MENU_HEADER: ClassVar = ("--allow", "bytes that it would save", "what it gives up")

    build: str
    stock_bytes: int
    options_bytes: int
    """With this run's link options, and no other advice."""
    menu: list[MenuItem]

    def rows(self) -> list[tuple[str, str, str]]:
        sizes = {"Stock best": self.stock_bytes, "Link options": self.options_bytes, "trimtab": self.optimized_bytes}
        changed = [(label, f"{size:,}", change(size, self.baseline_bytes)) for label, size in sizes.items()]
        saved = self.stock_bytes - self.optimized_bytes
        beyond = "trimtab, against the stock best", f"{-saved:+,}", change(self.optimized_bytes, self.stock_bytes)
        return [("The build as it stands", f"{self.baseline_bytes:,}", ""), *changed, beyond]

    def program_rows(self) -> list[tuple[str, ...]]:
        return [
            (
                one.path,
                *(f"{size:,}" for size in (one.baseline_bytes, one.stock_bytes, one.optimized_bytes)),
                f"{one.ram_bytes.optimized - one.ram_bytes.baseline:+,}",
                ", ".join(one.options),
            )
            for one in self.programs
        ]

    def menu_rows(self) -> list[tuple[str, ...]]:
        return [
            (item.allow, "not measured" if item.saved_bytes is None else f"{item.saved_bytes:,}", item.gives_up)
            for item in self.menu
        ]
