"""How a budget is divided among the problems."""

from trimtab.pipeline.shares import budget_shares, closing_rates
from trimtab.report.models import Round


def test_the_problem_that_was_still_earning_gets_more_of_the_next_run():
    earned = [("inlining", 900), ("inlining", 0), ("passes", 100), ("passes", 50)]
    rounds = [Round(problem=name, stage="search", seconds=10, compiles=1, saved_bytes=saved) for name, saved in earned]
    rates, weights = closing_rates(rounds), {"inlining": 3, "passes": 1}
    assert rates == {"inlining": 0, "passes": 5}
    assert budget_shares(weights, rates) == {"inlining": 0.75, "passes": 1.25}
    assert budget_shares(weights, {"passes": 5}) == weights
