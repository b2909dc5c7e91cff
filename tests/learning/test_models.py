"""Fine-tuning the models of what a decision saves."""

import itertools

import numpy as np
import pytest

from trimtab.collect.budget import Budget
from trimtab.learning import savings
from trimtab.learning.fine_tuning import fine_tuned, improvements
from trimtab.learning.policies import untrained_model
from trimtab.objects.function_costs import FunctionCost
from trimtab.objects.ir import FunctionIr
from trimtab.pipeline.host import Host, held
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.learners import Learners
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.models import SHIPPED_MODELS
from trimtab.searches.passes.inputs import TweakInputs
from trimtab.searches.passes.tweaks import TWEAKS
from trimtab.searches.space import Tweak, TweakKind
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


def test_the_next_night_has_the_tuned_model_unless_that_is_damaged(tmp_path):
    workspace, ours = tmp_path / "workspace", ("is_destructor", "callee_users")
    with held(RunOptions(workspace=str(workspace)), Host()) as run:

        def night():
            return Learners(["inlining"], LearningOptions(), run.services)

        first = night()
        shipped = first.models["inlining"].network
        first.models["inlining"].lessons += lessons(0, ours)
        first.store(1)
        first.train_on_the_rest()
        first.finish(Budget())
        tuned = night().models["inlining"].network
        assert savings.merit(tuned, lessons(1, ours)) > max(savings.merit(shipped, lessons(1, ours)), 0.9)
        assert tuned.trained_on == shipped.trained_on

        (workspace / "models" / "inlining" / "tuned.npz").write_text("cut")
        assert night().models["inlining"].network.identity == shipped.identity
        assert "the shipped model takes its place" in run.services.progress.notes[0]


def test_the_model_of_tweaks_reads_the_function_and_leaves_an_unknown_tweak_alone():
    tweaks = [*(tweak for tweak in TWEAKS if not tweak.machines), Tweak(TweakKind.SKIP, "a new pass", 0.1)]
    body = ["load", "add", "store", "call", "br"] * 12
    ir = {"straight": FunctionIr([*body, "ret"]), "switching": FunctionIr([*body, "switch"])}
    inputs = TweakInputs(tweaks, list(ir), dict.fromkeys(ir, FunctionCost(300, 8)), ir, "EM_X86_64")
    straight, switching = inputs.suitability(Policy.load(SHIPPED_MODELS["passes"]))
    place = [tweak.text for tweak in tweaks].index("lower-switch")
    assert switching[place] > 1.5 * straight[place]
    assert straight[-1] == switching[-1] == 1
