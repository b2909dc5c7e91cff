"""Divide a run's budget among its problems, by what each was still earning when the last run ended."""

from collections.abc import Mapping, Sequence

from trimtab.report.models import Round


def budget_shares(weights: Mapping[str, float], rates: Mapping[str, float]) -> dict[str, float]:
    """Half goes by the optimizers' own weights and half by the rates, once every problem has one."""
    earning = sum(rates.get(problem, 0) for problem in weights)
    if not (earning and rates.keys() >= weights.keys()):
        return dict(weights)
    return {problem: weight / sum(weights.values()) + rates[problem] / earning for problem, weight in weights.items()}


def closing_rates(rounds: Sequence[Round]) -> dict[str, float]:
    """The bytes a second of the later half of each problem's rounds."""
    rates = {}
    for problem in {done.problem for done in rounds}:
        own = [done for done in rounds if done.problem == problem and done.stage != "follow"]
        later = own[len(own) // 2 :]
        rates[problem] = max(sum(done.saved_bytes for done in later), 0) / max(sum(done.seconds for done in later), 1)
    return rates
