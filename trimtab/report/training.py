"""The part of a report that says how the policy's training went. None of it is the result."""

from trimtab.report.models import Report, change
from trimtab.report.sections import ReportSection

_ROWS = 50
_REWARDS = {"worst": "p_0.1", "median": "p_50", "mean": "mean", "best": "best"}


def training_sections(report: Report) -> list[ReportSection]:
    """Those that have something to show."""
    sampled = [done for done in report.rounds if done.stage == "explore" or done.gate.get("cut")][-_ROWS:]
    rewards = ReportSection(
        "Rewards",
        [
            "An explore round compiles modules with some decisions made by chance, so that the policy can learn from"
            " them. A reward is the share of a module's usual size that such a compile saved. Most are below 0."
        ],
        ("round", *_REWARDS),
        [(str(d.number), *(f"{d.rewards[key]:+.1%}" for key in _REWARDS.values())) for d in sampled if d.rewards],
    )
    gate = ReportSection(
        "The gate",
        ["An explore round does not wait for its slowest compiles. Other rounds are listed if any were cut."],
        ("round", "seconds waited", "finished", "cut"),
        [
            (str(d.number), f"{d.gate['waited_seconds']:.1f}", f"{d.gate['finished']:.0f}", f"{d.gate['cut']:.0f}")
            for d in sampled
        ],
    )
    return [section for section in (_policy_alone(report), rewards, gate) if section.rows]


def _policy_alone(report: Report) -> ReportSection:
    text = ["The policy decides on code that no run has searched. This is what it gives without the search."]
    sizes = [("The whole program", report.baseline_bytes, report.policy_bytes)] if report.policy_bytes else []
    if held := report.held_out:
        text.append("Held-out modules are not trained on, so they hint at new code. A few can be far from the mean.")
        sizes.append((f"{held.modules} held-out module(s), estimated", held.baseline_bytes, held.policy_bytes))
    rows = [(label, f"{before:,}", f"{after:,}", change(after, before)) for label, before, after in sizes]
    return ReportSection("The policy alone", text, ("of", "as built", "with the policy", "change"), rows)
