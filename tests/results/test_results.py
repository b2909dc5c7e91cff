import threading

import numpy as np
from command_line import run

from trimtab.build.units import LinkInput
from trimtab.collect.compiled import Compiled
from trimtab.collect.episode import Episode
from trimtab.results.best import BestTrajectories
from trimtab.runtime.published import Published, Query
from trimtab.workspace.folder import Workspace
from trimtab.workspace.publish import RESULTS_KEPT, Choice, Result, publish
from trimtab.workspace.state import SavedState

UNIT = LinkInput(name="a.c", identity="0", query=Query("/src/a.c", "/build/a.o", (), "clang", ("-Oz",)))


def publish_steps(workspace, steps):
    """A result that can be told by the length of its one trajectory."""
    episode = Episode("", ("x",), np.zeros((steps, 1), np.int64), np.ones(steps, np.int8))
    SavedState(workspace.folder / "workspace.json").save()
    publish(workspace.folder, Result([Choice.of(UNIT, Compiled(b"", None, episode))], {}, {"optimized_bytes": steps}))


def replayed_steps(published):
    return len(published.advice(UNIT.query).inlining.trajectories[0].actions)


def test_reader_gets_a_whole_result_during_a_publish(tmp_path):
    workspace = Workspace(tmp_path)
    publish_steps(workspace, 1)
    writer = threading.Thread(target=lambda: [publish_steps(workspace, 2000 * n) for n in range(1, RESULTS_KEPT)])
    writer.start()
    while writer.is_alive():
        published = Published.current(tmp_path)
        assert replayed_steps(published) == published.facts["optimized_bytes"]
    assert Published.current(tmp_path).number == RESULTS_KEPT


def test_rollback_goes_back_through_the_results_that_are_kept(tmp_path):
    for steps in range(1, 9):
        publish_steps(Workspace(tmp_path), steps)
    assert "Result 7 is current" in run("trimtab", "rollback", "--workspace", tmp_path).stdout
    assert run("trimtab", "rollback", "--workspace", tmp_path, "--to", 4).returncode == 0
    done = run("trimtab", "rollback", "--workspace", tmp_path)
    assert done.returncode == 2
    assert "4, 5, 6, 7, 8" in done.stderr
    assert replayed_steps(Published.current(tmp_path)) == 4
    assert BestTrajectories.load(tmp_path / "best.json").get(UNIT.key, "default").actions == (1, 1, 1, 1)

    publish_steps(Workspace(tmp_path), 9)
    assert "Result 4 is current" in run("trimtab", "rollback", "--workspace", tmp_path, "--to", 4).stdout
