"""Fine-tuning the model of what a decision saves."""

import itertools

import numpy as np
import pytest

from trimtab.collect.budget import Budget
from trimtab.learning import savings
from trimtab.learning.fine_tuning import fine_tuned, improvements
from trimtab.learning.policies import untrained_model
from trimtab.pipeline.host import Host, held
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.model_learner import ModelLearner
from trimtab.settings.choices import Agent
from trimtab.settings.models import RunOptions


def lessons(seed, features=("rare", "noise")):
    """A decision gains just if it has the first feature, as one in ten does."""
    chance = np.random.default_rng(seed)
    tables = (np.column_stack([chance.random(1000) < 0.1, chance.random((1000, 1))]) for _ in range(3))
    return [
        savings.lesson("program", features, rows.astype(np.float32), np.where(rows[:, 0], 60, -5)) for rows in tables
    ]


@pytest.mark.parametrize("agent", Agent)
def test_each_agent_learns_which_decisions_gain(agent):
    start = untrained_model(lessons(0), seed=0)
    *_, last = itertools.islice(improvements(start, agent, lessons(0), seed=0), 4)
    assert savings.merit(start, lessons(1)) < 0.3
    assert savings.merit(last, lessons(1)) > 0.8


def test_a_model_that_is_no_better_is_not_taken():
    model = fine_tuned(untrained_model(lessons(0), seed=0), Agent.ES, lessons(0), seed=0)
    assert savings.merit(model, lessons(1)) == 1
    assert fine_tuned(model, Agent.ES, lessons(2), seed=0) is model


def test_a_night_fine_tunes_on_all_the_sound_lessons_of_earlier_ones(tmp_path):
    workspace, ours = tmp_path / "workspace", ("callee_folded_with", "callee_users")
    with held(RunOptions(source=None, workspace=str(workspace)), Host()) as run:

        def night(number):
            """Each has about a hundred gains."""
            learner = ModelLearner(LearningOptions(), run.services)
            learner.training.wait(Budget())
            learner.model.lessons.append(lessons(number, ours)[0])
            learner.store(number)
            return learner.model.network

        shipped, after_one, *_ = map(night, (1, 2, 3))
        assert after_one.identity == shipped.identity
        (workspace / "moves" / "round-000000.parquet").write_text("cut")
        tuned = night(4)
        assert savings.merit(tuned, lessons(9, ours)) > max(savings.merit(shipped, lessons(9, ours)), 0.9)
        assert "training goes on without it" in run.services.progress.notes[0]
