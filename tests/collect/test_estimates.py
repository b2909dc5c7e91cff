"""What a recording suggests of a trial's time stands only until one has been timed."""

from types import SimpleNamespace

from trimtab.collect.budget import Budget
from trimtab.collect.trial import Detail, Proposal, Trial
from trimtab.collect.unit_trials import UnitTrials
from trimtab.runtime.advice import Advice


class OneSecondEach(UnitTrials):
    def __init__(self, expected_seconds):
        batch = SimpleNamespace(seconds={"trial": 1.0}, answers={"trial": Trial(Advice(), size=9)}, faults={})
        super().__init__("unit", "", SimpleNamespace(collect_trials=lambda *_: batch), expected_seconds)

    def _measure(self, proposal, budget):
        return self._collect(["trial"], proposal.detail, budget)


def test_the_first_timed_trial_of_the_whole_replaces_the_estimate():
    trials = OneSecondEach(expected_seconds=15.0)
    trials.measure(Proposal([Advice()], Detail.FUNCTIONS), Budget())
    assert trials.seconds == 15
    trials.measure(Proposal([Advice()], Detail.WHOLE), Budget())
    assert trials.seconds == 1
