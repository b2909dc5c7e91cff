"""What a run reports."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, NamedTuple

import pydantic

from trimtab.collect.progress import saving
from trimtab.errors import UserError
from trimtab.report.program_models import ProgramSizes
from trimtab.workspace.results import rollback_command

NO_RESULT = "No result is in force for this build, so trimtab-cc compiles it plainly."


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


class News(NamedTuple):
    """What a run changed."""

    headline: str
    """In a few words, for a list of runs."""
    sentence: str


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

    previous_result: int | None = None
    result: int | None = None
    """The numbers of the workspace's result before the run, and after it."""
    revised: bool = False
    """Whether `previous_bytes` is of the earlier result as today's code and options changed it."""
    to_do: list[str] = []
    """Those of the notes that the user must act on, or later runs gain nothing."""

    @property
    def size_before(self) -> int:
        return min(self.previous_bytes or self.baseline_bytes, self.baseline_bytes)

    @property
    def has_result(self) -> bool:
        """Whether trimtab-cc now does anything for this build. The workspace's result may be for other programs."""
        is_smaller = self.optimized_bytes < self.baseline_bytes or (self.score_ratio or 1) < 1
        return self.published or self.outcome == "kept" or is_smaller

    @property
    def has_another_result(self) -> bool:
        """Than before the run. It need not be smaller."""
        return self.has_result and self.result != self.previous_result

    def news(self) -> News:
        if self.withdrawal:
            return News("result withdrawn", self.withdrawal + " A new result takes its place." * self.published)
        saved, is_further = self.size_before - self.optimized_bytes, self.size_before < self.baseline_bytes
        if self.published and saved > 0:
            sentence = f"This run saved {saved:,} bytes{' more' * is_further}."
            if self.revised:
                sentence += (
                    " That is after revising the last result for today's code and options, which can cost bytes."
                )
            return News(saving(saved, is_further=is_further), sentence)
        if self.published:
            return News("a new result", "This run published a new result, though it saves no more bytes.")
        if self.has_another_result:
            reason = "to suit today's code and options"
            return News(
                "result revised", f"This run found no gain, but revised result {self.previous_result} {reason}."
            )
        return News("nothing new", "Nothing new: this run published no result.")

    def standing(self) -> str:
        """What is in force now."""
        if not self.has_result:
            return NO_RESULT
        name = f"Result {self.result}" if self.result else "The result"
        total = self.baseline_bytes - self.optimized_bytes
        share = total / max(self.baseline_bytes, 1)
        sentences = [f"{name} is in force, and saves {total:,} bytes in all ({share:.1%})."]
        if self.score_ratio is not None:
            sentences.append(f"The mean allocation score is {self.score_ratio:.1%} of the compiler's.")
        no_check = "It is unchecked: no check was given." if self.published else "This run had no check."
        return " ".join([*sentences, "It passed the check." if self.check == "passed" else no_check])

    def next_steps(self) -> list[str]:
        steps = []
        if self.withdrawal or (self.previous_result and not self.result):
            remedy = "export again" if self.has_result else "build without it"
            steps.append(f"Rebuild from clean. If you have a bundle, it still holds the old result, so {remedy}.")
        elif self.published or self.has_another_result:
            steps.append("Rebuild to use it, and export again if you have a bundle.")
        if self.withdrawal and self.previous_result:
            rollback = rollback_command(self.workspace, self.previous_result)
            steps.append(f"If the fault is not the result's, `{rollback}` brings it back.")
        return [*steps, *self.to_do]

    def verdict(self) -> str:
        return " ".join([self.news().sentence, self.standing(), *self.next_steps()])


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

    def news(self) -> News:
        each = " ".join(f"{name}: {report.news().sentence}" for name, report in self.benchmarks.items())
        overall = super().news()
        return News(overall.headline, each or overall.sentence)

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
            "previous_result": None,
            "result": None,
            "revised": any(one.revised for one in every),
            "to_do": [sentence for one in every for sentence in one.to_do],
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
