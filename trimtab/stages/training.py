"""Have the training process update the policy, while compiles go on."""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from trimtab.collect.episode import write_episodes
from trimtab.errors import CompileError, UserError
from trimtab.learning.session import Course, Request, train
from trimtab.search import lessons
from trimtab.settings import Agent
from trimtab.stages.run import Run

_EPISODE_STEPS = 30
_LESSON_STEPS = 600


def plan_courses(run: Run, episodes: Path | None) -> list[Course]:
    """The agent's update on new episodes, if there are any, and then cloning of all the lessons."""
    if best := lessons.from_best(run.program, run.training):
        write_episodes(run.workspace.lessons / "best.parquet", best)
    courses = [Course(run.settings.agent, (episodes,), _EPISODE_STEPS)] if episodes else []
    if files := tuple(sorted(run.workspace.lessons.glob("*.parquet"))):
        courses.append(Course(Agent.BC, files, _LESSON_STEPS))
    return courses


def study(run: Run, courses: Sequence[Course]) -> None:
    """Train, and make the outcome the run's latest policy. A failure here costs only that outcome."""
    workspace, number = run.workspace, run.workspace.state.rounds
    request = Request(workspace.checkpoints, workspace.first_policy, tuple(courses), run.settings.seed + number)
    started = time.monotonic()
    try:
        trained = run.trainer.submit(train, request, run.stop_training).result(max(run.left, 0))
    except (CancelledError, TimeoutError):
        run.stop_training.set()
        return
    except (CompileError, RuntimeError, UserError) as error:
        run.note(f"Training failed ({str(error).splitlines()[0]}). See {workspace.training_log}.")
        run.stop_training.set()
        return
    for fault in trained.faults:
        run.note(f"{fault}.")
    trained.policy.save(workspace.latest_policy)
    run.latest_policy = trained.policy
    run.board.write(number, {"loss": trained.losses, "training": {"seconds": time.monotonic() - started}})
