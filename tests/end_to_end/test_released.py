"""What the releases wrote still opens, and all that the first offered is still offered."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile

import pytest
from command_line import ran, run, trimtab
from helpers import ROOT, Crowded, in_process, link_and_check
from scenarios import script, size_of
from whole_builds import Whole

from trimtab.settings.optimize import OptimizeSettings

FIRST, WITH_BUILD = "a6e43a4", "0cd7d58"
# Prints an interface as JSON. It runs on the released code and on today's.
INTERFACE = """
import enum, importlib, inspect, json, sys, typer, typing
from prefect.utilities.callables import get_parameter_defaults
command = typer.main.get_command(importlib.import_module(sys.argv[1]).app)
found = []
is_ours = lambda member: inspect.isfunction(member) or inspect.ismethod(member)
def walk(path, command):
    for name, inner in getattr(command, "commands", {}).items():
        walk(f"{path} {name}", inner)
    for p in command.params:
        found.extend(f"{path} {word} {p.multiple}" for word in p.opts)
        found.extend([] if p.required else [f"{path} {p.opts[-1]} may be left out"])
        kind = p.type_descriptor.annotation
        choices = [c for t in (kind, *typing.get_args(kind)) if isinstance(t, enum.EnumType) for c in t]
        found.extend(f"{path} {p.opts[-1]} {choice}" for choice in choices)
        found.extend([f"{path} {p.opts[-1]} = {p.default}"] if p.default else [])
walk("trimtab", command)
for name in ("optimize", "tune_flags", "pretrain_encoder", "train"):
    flow = getattr(importlib.import_module(f"flows.{name}"), name)
    parameters = inspect.signature(flow.fn).parameters.values()
    found.extend(f"{flow.name} {i} {p.name}" for i, p in enumerate(parameters))
    found.extend(f"{flow.name} {name} = {default}" for name, default in get_parameter_defaults(flow.fn).items())
for name in ("collect.episode", "learning.records", "learning.reader", "results.best"):
    module = importlib.import_module(f"trimtab.{name}")
    for key, value in vars(module).items():
        if key[0] != "_" and callable(value) and getattr(value, "__module__", "").startswith("trimtab"):
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            if not is_error and (value.__module__ == module.__name__ or sys.argv[2] == "today"):
                members = inspect.getmembers(value, is_ours) if inspect.isclass(value) else []
                for part, function in [("", value), *(pair for pair in members if pair[0][0] != "_")]:
                    parameters = inspect.signature(function).parameters
                    found.extend(f"{name} {key} {part} {i} {p}" for i, p in enumerate(parameters))
print(json.dumps(found))
"""


class Release:
    def __init__(self, folder, commit):
        self.folder = folder / "released"
        ran("git", "archive", commit, "--output", folder / "released.tar", cwd=ROOT)
        with tarfile.open(folder / "released.tar") as archive:
            archive.extractall(self.folder, filter="data")

    def command(self, module):
        return sys.executable, "-P", "-c", f"from {module} import main; main()"

    def trimtab(self, *arguments, **options):
        done = run(*self.command("flows.cli"), *arguments, PYTHONPATH=self.folder, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"), FIRST)


def test_commands_flow_parameters_and_python_modules_are_still_there(release):
    def start(module, age, **variables):
        argv = [sys.executable, "-P", "-c", INTERFACE, module, age]
        return subprocess.Popen(argv, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    started = start("flows.cli", "released", PYTHONPATH=str(release.folder)), start("trimtab.cli.main", "today")
    then, now = (set(json.loads(process.communicate()[0])) for process in started)
    assert len(then) > 200
    # The first default now depends on --build, which the release lacks. The changelog has the second.
    assert {line for line in then - now if not line.endswith(("problem = inlining", "agent = ppo"))} == set()
    assert OptimizeSettings.of(source="build", workspace="w").problems == ("inlining",)


def keys_of(report):
    nested = [f"{key}.{inner}" for key in ("rounds", "skipped") for row in report[key] for inner in row]
    return {*report, *nested}


def test_workspace_and_bundle_open_whole_and_give_the_same_bytes(release, tmp_path, server):
    sample, workspace, bundle = Crowded(tmp_path / "project", modules=1), tmp_path / "workspace", tmp_path / "bundle"
    for entry in sample.entries:  # that release would try these, which the launcher now leaves out
        entry["arguments"][1:1] = "-mno-outline", "-mllvm=-enable-gvn-hoist=0", "-mllvm=-enable-gvn-sink=0"
    sample.save()
    options = link_and_check(sample)
    given = sample.folder, "--workspace", workspace, "--link", options["link"], "--check", options["check"], "--json"
    flags = json.loads(release.trimtab("flags", *given, "-n", "12", **server))
    # A turn of allocation ends by the clock in that release, so the budget is a short one.
    both = "--problem", "all", "--agent", "bc", "--rounds", "1", "--budget", "100s"
    optimized = json.loads(release.trimtab("optimize", *given, *both, **server))
    release.trimtab("export", "--workspace", workspace, "--out", bundle)
    entries = [entry for path in bundle.glob("trajectories/*") for entry in json.loads(path.read_text())]
    assert flags["flags"]
    assert any(entry["functions"] for entry in entries)

    def objects(*launcher, **variables):
        assert sample.build(*launcher, **variables)[0] == optimized["optimized_bytes"]
        return [path.read_bytes() for path in sorted(sample.folder.glob("*.o"))]

    then = objects(*release.command("trimtab.launcher"), PYTHONPATH=release.folder, TRIMTAB_WORKSPACE=workspace)
    assert objects("trimtab-cc", TRIMTAB_WORKSPACE=workspace) == objects("trimtab-cc", TRIMTAB_WORKSPACE=bundle) == then

    lessons, copy = set(workspace.rglob("*/lessons/*")), shutil.copytree(workspace, tmp_path / "copy", symlinks=True)
    report = in_process(sample, workspace, **options)
    assert ([note for note in report.notes if "published again" not in note], report.rounds[0].compiles) == ([], 0)
    assert report.rounds[0].number == optimized["rounds"][-1]["number"] + 1
    assert report.optimized_bytes <= optimized["optimized_bytes"]
    assert lessons <= set(workspace.rglob("*/lessons/*"))
    assert keys_of(optimized) <= keys_of(report.model_dump())

    done = trimtab("flags", *given[:2], copy, *given[3:], "-n", "1")
    assert keys_of(flags) <= keys_of(json.loads(done.stdout))
    ran("trimtab", "rollback", "--workspace", copy, "--to", "1")
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=copy)[0] == flags["optimized_bytes"]


def command_of(release, project, *arguments, **variables):
    """Run the release's trimtab, with its own launcher."""
    (folder := project.folder.parent / "bin").mkdir(exist_ok=True)
    script(folder / "trimtab-cc", f'exec {shlex.join(release.command("trimtab.runtime.entry"))} "$@"')
    then = {"PYTHONPATH": release.folder, "PATH": f"{folder}:{os.environ['PATH']}", "cwd": project.folder}
    ran(*release.command("trimtab.cli.main"), *arguments, "--workspace", project.workspace, **then, **variables)


def night_of(release, project, server):
    given = "--build", project.command, "--check", project.check, "--rounds", "1", "--problem", "inlining"
    denied = (f"--deny={group}" for group in project.denied - {"code-generation"})
    command_of(release, project, "optimize", *given, "--budget", "1h", "--agent", "bc", *denied, **server)
    return json.loads((project.workspace / "report.json").read_text())


def test_a_result_of_build_loses_only_what_is_no_longer_allowed(tmp_path, server):
    release, project, bundle = Release(tmp_path, WITH_BUILD), Whole(tmp_path), tmp_path / "bundle"
    before = night_of(release, project, server)
    command_of(release, project, "export", "--out", bundle)
    assert project.build() == project.build(result=bundle) == before["optimized_bytes"] < before["options_bytes"]

    for path in (project.workspace / "published/current").glob("commands/*"):  # as its search of settings adds it
        path.write_text(path.read_text().replace('"passes": []', '"passes": ["mergefunc"]'))
    printed = ran("make", "-sB", cwd=project.folder, TRIMTAB_WORKSPACE=project.workspace, TRIMTAB_STRICT=1)
    assert "the result has mergefunc, which can give a wrong program and is left out" in printed
    assert size_of(project.folder / "program") == before["optimized_bytes"]

    project.denied.remove("code-generation")
    report = project.night("--problem", "inlining")
    assert report["previous_bytes"] == before["optimized_bytes"] >= report["optimized_bytes"]
    assert any("mergefunc" in note for note in report["notes"])
    project.assert_gives(report)


def test_modules_of_a_build_go_on_from_their_nested_workspace(tmp_path, server):
    release, project = Release(tmp_path, WITH_BUILD), Whole(tmp_path)
    project.denied.add("lto")
    project.command += " FLAGS='-Oz -ffp-contract=off'"  # that release let an advised compile fuse
    before = night_of(release, project, server)
    nested = json.loads((project.workspace / "modules/best.json").read_text())
    lessons = {path.name for path in project.workspace.glob("modules/lessons/*")}
    assert project.build() == before["optimized_bytes"] < before["options_bytes"]

    report = project.night()
    assert report["previous_bytes"] == before["optimized_bytes"] >= report["optimized_bytes"]
    assert lessons < {path.name for path in project.workspace.glob("lessons/*")}
    names = {key.partition("@")[0] for key in json.loads((project.workspace / "best.json").read_text())}
    assert names == {"program", *(key.partition("@")[0] for key in nested)}
    project.assert_gives(report)
