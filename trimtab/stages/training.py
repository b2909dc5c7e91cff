"""Have the training process update a policy, while compiles go on."""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from trimtab.errors import CompileError, UserError
from trimtab.learning.session import Course, Request, train
from trimtab.settings import Agent, Problem
from trimtab.stages.turn import Turn

_EPISODE_STEPS = 30
_LESSON_STEPS = 600


def plan_courses(turn: Turn, episodes: Path | None) -> list[Course]:
    """The agent's update on new episodes, if there are any, and then cloning of all the lessons."""
    courses = [Course(turn.agent, (episodes,), _EPISODE_STEPS)] if episodes else []
    if files := turn.lessons():
        courses.append(Course(Agent.BC, files, _LESSON_STEPS))
    return courses


def study(turn: Turn, courses: Sequence[Course]) -> None:
    """Train, and make the outcome the turn's latest policy. A failure here costs only that outcome."""
    run, shelf, number = turn.run, turn.shelf, turn.run.workspace.state.rounds
    request = Request(shelf.checkpoints, shelf.first_policy, tuple(courses), run.settings.seed + number, turn.problem)
    started = time.monotonic()
    try:
        trained = run.trainer.submit(train, request, run.stop_training).result(max(run.left, 0))
    except (CancelledError, TimeoutError):
        run.stop_training.set()
        return
    except (CompileError, RuntimeError, UserError) as error:
        run.note(f"Training failed ({str(error).splitlines()[0]}). See {run.workspace.training_log}.")
        run.stop_training.set()
        return
    for fault in trained.faults:
        run.note(f"{fault}.")
    trained.policy.save(shelf.latest_policy)
    turn.latest_policy = trained.policy
    group = "loss" if turn.problem == Problem.INLINING else f"{turn.problem} loss"
    run.board.write(number, {group: trained.losses, "training": {"seconds": time.monotonic() - started}})
