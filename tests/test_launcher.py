import shutil
import sys

import pytest
from helpers import FLAGS, MARK, Sample, faulty_compiler, run

from trimtab.collect.advisors import Explore, Greedy
from trimtab.collect.job import compile_module
from trimtab.policy import PRETRAINED_POLICY
from trimtab.policy.policy import Policy
from trimtab.results.publish import Choice, publish
from trimtab.results.published import CURRENT, Published
from trimtab.results.workspace import Workspace
from trimtab.toolchain.link import loadable_size

# The shipped policy has most to say about library templates.
WORDS = """#include <map>
#include <vector>
std::map<int, std::vector<long>> table;
int count(int key) { table[key].push_back(key); return table.size(); }
static int counted = count(1);
"""


@pytest.fixture
def published(sample, tmp_path, monkeypatch):
    """Publishes random trajectories, which no policy would repeat, and gives their objects."""
    policy, workspace = Policy.load(PRETRAINED_POLICY), Workspace(tmp_path / "workspace")
    results = {job: compile_module(job) for job in sample.jobs(tmp_path / "corpus", Explore(policy, 3, epsilon=1.0))}
    choices = [Choice(job.module, job.compiler.identity, "", result.episode) for job, result in results.items()]
    workspace.save_state()
    publish(workspace.folder, choices, {"inlining": policy}, None, {})
    monkeypatch.setenv("TRIMTAB_WORKSPACE", str(workspace.folder))
    return [result.object_code for result in results.values()]


def objects(folder):
    return [path.read_bytes() for path in sorted(folder.glob("*.o"))]


def by_policy(sample, folder):
    return [compile_module(job).object_code for job in sample.jobs(folder, Greedy(PRETRAINED_POLICY))]


def test_unchanged_modules_replay_even_in_a_moved_checkout(sample, tmp_path, published):
    moved = Sample(tmp_path / "moved")
    shutil.rmtree(sample.folder)
    moved.build("trimtab-cc")
    assert objects(moved.folder) == published != by_policy(moved, tmp_path / "corpus")


def test_new_and_edited_code_gets_the_policy(sample, tmp_path, published):
    sample.write("left/part.cc", '#include "sample.h"\nint left(int x) { return once<7>(x) + once<8>(x); }')
    sample.add("new.cc", WORDS)
    sample.build("trimtab-cc")
    expected = by_policy(sample, tmp_path / "corpus")
    assert objects(sample.folder) == [expected[0], *published[1:], expected[4]]


def test_command_that_also_links_is_advised(sample):
    sample.write("words.cc", WORDS)
    for launcher, name in (([], "plain"), (["trimtab-cc"], "ours")):
        done = run(*launcher, "clang++-22", *FLAGS, "-fPIC", "-shared", "words.cc", "-o", name, cwd=sample.folder)
        assert (done.returncode, done.stderr) == (0, "")
    assert loadable_size(sample.folder / "ours") < loadable_size(sample.folder / "plain")


def test_trajectory_of_another_compiler_is_not_trusted(sample, tmp_path, published):
    module = sample.extract(tmp_path / "corpus").modules[0]
    advisor = (
        Published.current(tmp_path / "workspace").advice(module.source, module.output, module.flags, "other").inlining
    )
    assert advisor.trajectories == []


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_shipped_policy_is_used_without_a_workspace(tmp_path, compiler):
    sample = Sample(tmp_path / "project", compiler)
    sample.add("words.cc", WORDS)
    (plain, printed), (size, ours) = sample.build(), sample.build("trimtab-cc")
    assert size < plain
    assert ours == printed
    assert objects(sample.folder) == by_policy(sample, tmp_path / "corpus")


@pytest.mark.parametrize(
    "line",
    [
        "clang++-22 -O2 -c",
        "clang++-22 -c",
        "clang++-22 -Oz -E",
        "clang++-22 -Oz -S",
        "clang++-22 -Oz -flto -c",
        "g++ -Os -c",
    ],
)
def test_other_commands_pass_through(sample, published, line):
    outputs = []
    for launcher in ([], ["trimtab-cc"]):
        done = run(*launcher, *line.split(), "-Iinclude", "left/part.cc", "-o", "out", cwd=sample.folder)
        outputs.append((done.returncode, done.stderr, (sample.folder / "out").read_bytes()))
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("ending", ["", "not C++"], ids=["warning", "error"])
def test_diagnostics_status_and_dependencies_are_the_compilers(sample, published, ending):
    sample.write("main.cc", f'#include "sample.h"\nint main() {{ int idle; return once<1>(2); }}\n{ending}')
    outcomes = []
    for launcher in ([], ["trimtab-cc"]):
        done = run(*launcher, "clang++-22", *FLAGS, "-Wall", "-MD", "-c", "main.cc", cwd=sample.folder)
        outcomes.append((done.returncode, done.stdout, done.stderr, (sample.folder / "main.d").read_text()))
        (sample.folder / "main.d").unlink()
    assert outcomes[0] == outcomes[1]
    assert "unused variable" in outcomes[0][2]


@pytest.mark.parametrize("fault", ["no workspace", "manifest", "policy", "crash", "hang"])
def test_our_failure_warns_once_and_compiles_plainly(sample, tmp_path, published, fault):
    current, compiler = tmp_path / "workspace" / CURRENT, "clang++-22"
    if fault == "no workspace":
        shutil.rmtree(tmp_path / "workspace")
    elif fault in ("manifest", "policy"):
        (current / ("policy.npz" if fault == "policy" else "manifest.json")).write_text("damaged")
    else:
        compiler = faulty_compiler(tmp_path / "clang++", "kill -SEGV $$" if fault == "crash" else "sleep 600")
    sample.write("new.cc", '#include "sample.h"\nint added(int x) { return once<9>(x) * 3; }')
    command = [compiler, *FLAGS, MARK, "-c", "new.cc", "-o"]
    run(*command, "plain.o", cwd=sample.folder)
    done = run("trimtab-cc", *command, "ours.o", cwd=sample.folder, TRIMTAB_TIME_LIMIT=3)
    assert done.returncode == 0
    assert done.stderr.startswith("trimtab-cc: warning:")
    assert done.stderr.count("\n") == 1
    assert (sample.folder / "ours.o").read_bytes() == (sample.folder / "plain.o").read_bytes()
    assert not list(sample.folder.glob("*.tmp"))


def test_replay_imports_nothing_heavy(sample, published):
    argv = [sys.executable, "-X", "importtime", shutil.which("trimtab-cc"), *sample.entries[0]["arguments"]]
    imported = {line.split("|")[-1].strip() for line in run(*argv, cwd=sample.folder).stderr.splitlines()}
    assert "trimtab.launcher" in imported
    assert not imported & {"prefect", "tensorflow", "numpy", "pydantic"}


def test_cmake_launcher(sample, tmp_path):
    sample.add("words.cc", WORDS)
    sources = " ".join(entry["file"] for entry in sample.entries)
    sample.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\n"
        f"include_directories(include)\nadd_executable(p {sources})",
    )
    options = ["-DCMAKE_CXX_COMPILER=clang++-22", "-DCMAKE_CXX_FLAGS=-Oz", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    build = tmp_path / "build"
    run("cmake", "-S", sample.folder, "-B", build, *options, "-DCMAKE_CXX_COMPILER_LAUNCHER=trimtab-cc")
    run("cmake", "--build", build).check_returncode()
    sample.database = build / "compile_commands.json"
    assert {path.read_bytes() for path in build.rglob("*.cc.o")} == set(by_policy(sample, tmp_path / "corpus"))
