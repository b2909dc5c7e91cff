"""What a run reports."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal

import pydantic

from trimtab.errors import UserError
from trimtab.report.program_models import ProgramSizes


class Skipped(pydantic.BaseModel):
    module: str
    reason: str


class HeldOut(pydantic.BaseModel):
    """The link-aware cost of the modules that this workspace's policy is not trained on."""

    modules: int
    baseline_bytes: int
    policy_bytes: int


class Round(pydantic.BaseModel):
    stage: str
    seconds: float
    compiles: int
    saved_bytes: int
    """By the link-aware cost."""
    number: int = 0
    ended: float = 0.0
    """Seconds into the run."""
    estimated_bytes: int = 0
    """The baseline's size less all that had been saved by then."""
    rewards: dict[str, float] = {}
    gate: dict[str, float] = {}
    problem: str = "inlining"
    gain: float | None = None
    """In register allocation, by the objective. It counts even while a module is still behind the compiler's."""


def earned_by(rounds: Iterable[Round]) -> dict[str, int]:
    earned = Counter[str]()
    for done in rounds:
        if done.stage not in ("stock", "options", "start"):
            earned[done.problem] += done.saved_bytes
    return dict(earned)


def change(size: int, baseline: int) -> str:
    return f"{size / baseline - 1:+.2%}" if baseline else ""


class Report(pydantic.BaseModel):
    modules: int
    skipped: list[Skipped]
    reproduce: dict[str, str] = {}
    """A shell command for each skipped module."""
    baseline_bytes: int
    optimized_bytes: int
    """What a build through trimtab-cc now gives."""
    measured: Literal["linked", "estimated"]
    check: Literal["passed", "none"]
    published: bool
    """Whether this run published a new result."""
    outcome: Literal["published", "kept", "withdrawn", "none"] = "none"
    withdrawal: str | None = None
    """Which result was withdrawn, and why."""
    policy_bytes: int | None = None
    """With the policy alone and no best trajectories."""
    held_out: HeldOut | None = None
    estimated_saved_bytes: int
    winners: dict[str, int] = {}
    """The modules that saved the most, by the link-aware cost."""
    pretrained_on: list[str] = []
    """The projects that the workspace's first policy had seen."""
    rounds: list[Round]
    notes: list[str]
    workspace: str
    seconds: float
    score_ratio: float | None = None
    """With the score as the objective, the mean over functions of their score over the compiler's own."""
    stock_bytes: int | None = None
    """The least that the usual size flags give. Only a run with --build can measure that, or its programs."""
    programs: list[ProgramSizes] = []
    previous_bytes: int | None = None
    """What the published result gave on today's code before this run searched. None if there was none to use."""
    earned: dict[str, int] = {}
    """By problem, the bytes that this run's searches saved beyond where they started, by their own estimates."""
    run: str | None = None
    """Its name in Prefect."""
    finished: str | None = None
    """In ISO 8601, UTC."""

    def verdict(self) -> str:
        checked = "It passed the check." if self.check == "passed" else "It is unchecked: no --check was given."
        if self.score_ratio is not None:
            checked = f"The mean allocation score is {self.score_ratio:.1%} of the compiler's. {checked}"
        news = f"Published a result {self.baseline_bytes - self.optimized_bytes:,} bytes smaller. {checked}"
        if self.withdrawal:
            now = news if self.published else "trimtab-cc now compiles plainly."
            return f"{self.withdrawal} {now} `trimtab rollback` brings the withdrawn result back."
        if self.published:
            return news
        if self.optimized_bytes < self.baseline_bytes or (self.score_ratio or 1) < 1:
            return f"No further gain, so the published result stays. {checked}"
        return "No gain was found, so nothing is published and trimtab-cc compiles plainly."


class FlagsReport(Report):
    flags: list[str]
    """What a build through trimtab-cc now adds to each compile."""
    flag_bytes: dict[str, int | None]
    """By the objective, what comes back if that flag alone is left out."""
    search: str
    objective: str
    options: int
    candidates: int
    failed_candidates: int
    start_size: int
    """By the objective, at -Os for GCC and with no more flags for clang."""
    best_size: int
    """Of the best candidate, checked or not."""
    scale: float
    benchmarks: dict[str, "FlagsReport"] = {}
    """Each one's own report, if there are several. The numbers here are then their sums."""

    def search_summary(self) -> str:
        return (
            f"{self.search} tried {self.candidates} sets of {self.options} options, of which {self.failed_candidates}"
            f" failed, and took {self.objective} from {self.start_size:,} to {self.best_size:,}:"
            f" scale {self.scale:.4f}."
        )


def combine(reports: Mapping[str, FlagsReport], workspace: str) -> FlagsReport:
    """One report for all the benchmarks."""
    first, *others = every = list(reports.values())
    if not others:
        return first
    summed = "modules baseline_bytes optimized_bytes estimated_saved_bytes seconds candidates failed_candidates"
    totals = {name: sum(getattr(one, name) for one in every) for name in [*summed.split(), "start_size", "best_size"]}
    outcomes = {one.outcome for one in every}
    return first.model_copy(
        update=totals
        | {name: [] for name in ("flags", "rounds", "notes")}
        | {name: {} for name in ("flag_bytes", "winners", "reproduce", "earned")}
        | {
            "previous_bytes": sum(one.previous_bytes or one.baseline_bytes for one in every),
            "skipped": [skipped for one in every for skipped in one.skipped],
            "measured": "linked" if all(one.measured == "linked" for one in every) else "estimated",
            "check": "passed" if all(one.check == "passed" for one in every) else "none",
            "published": any(one.published for one in every),
            "outcome": next(name for name in ("withdrawn", "published", "kept", "none") if name in outcomes),
            "withdrawal": " ".join(f"{name}: {one.withdrawal}" for name, one in reports.items() if one.withdrawal)
            or None,
            "scale": totals["start_size"] / max(totals["best_size"], 1),
            "workspace": workspace,
            "benchmarks": dict(reports),
        }
    )


class Withdrawn(UserError):
    """A run did its work, and had to take the published result out of use."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.verdict())
        self.report = report


class EncoderReport(pydantic.BaseModel):
    """Losses and accuracies are on the held-out modules."""

    HEADER: ClassVar = ("head, on held-out modules", "loss", "accuracy")

    modules: int
    skipped: list[Skipped]
    mlm_accuracy: float
    mlm_majority_accuracy: float
    """Of always guessing the opcode that is commonest in training."""
    action_accuracy: float
    next_action_accuracy: float
    mlm_loss: float
    action_loss: float
    next_action_loss: float
    state_loss: float
    next_state_loss: float
    trained_modules: int
    held_out_modules: int
    pairs: int
    opcodes: int
    steps: int
    encoder: str
    seconds: float

    def rows(self) -> list[tuple[str, str, str]]:
        values, heads = self.model_dump(), ("mlm", "state", "action", "next_state", "next_action")
        accuracies = {head: f"{values[f'{head}_accuracy']:.1%}" for head in heads if f"{head}_accuracy" in values}
        return [(head, f"{values[f'{head}_loss']:.3f}", accuracies.get(head, "")) for head in heads]

    def verdict(self) -> str:
        return (
            f"The encoder gets {self.mlm_accuracy:.1%} of the hidden opcodes right in {self.held_out_modules}"
            f" held-out module(s). Always guessing the commonest gets {self.mlm_majority_accuracy:.1%}."
        )
