"""The evaluation under random failures, and the tasks' records of what failed."""

import dataclasses
import math
import random
import shutil

import pytest
from command_line import ticking
from helpers import Sample, in_process, link_and_check

from trimtab.build.link import Linker, Rejected
from trimtab.errors import UserError
from trimtab.pipeline.host import Host, read_source
from trimtab.runtime.published import Published

NIGHTS = 40


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    sample = Sample(tmp_path_factory.mktemp("evaluation"))
    options, workspace = link_and_check(sample), sample.folder / "workspace"
    in_process(sample, workspace, **options)
    return sample, workspace, options


def inject(monkeypatch, fails):
    """`fails` is asked before each link and each check, with the objects."""
    real = Linker._run

    def flaky(self, option, command, objects, output, limit):
        if fails([path.read_bytes() for path in objects]):
            raise Rejected(f"the {option} command was made to fail")
        real(self, option, command, objects, output, limit)

    monkeypatch.setattr(Linker, "_run", flaky)


def published_size(workspace):
    result = Published.current(workspace)
    return result.facts["optimized_bytes"] if result else math.inf


def test_published_size_never_grows_under_random_failures(published, tmp_path, monkeypatch):
    sample, original, options = published
    workspace, chance, endings = shutil.copytree(original, tmp_path / "workspace", symlinks=True), random.Random(0), []
    builds = {}
    host = Host(read_source=lambda options: builds.get(options) or builds.setdefault(options, read_source(options)))
    for night in range(NIGHTS):
        rate, outage_from = chance.choice([0.05, 0.15, 0.3, 0.5]), chance.choice([math.inf, chance.randrange(2, 8)])
        calls = iter(range(10**6))
        with monkeypatch.context() as patch:
            inject(patch, lambda _, c=calls, r=rate, o=outage_from: next(c) >= o or chance.random() < r)
            before = published_size(workspace)
            try:
                host = dataclasses.replace(host, clock=ticking())
                endings.append(in_process(sample, workspace, host, **options, seed=night).outcome)
            except UserError as error:
                assert "was made to fail" in str(error)
                endings.append("failed")
        assert published_size(workspace) <= before
    assert "withdrawn" not in endings
    assert min(endings.count("failed"), endings.count("kept") + endings.count("published")) >= 5


def test_result_that_is_itself_at_fault_gives_way_to_the_sound_part(published, tmp_path, monkeypatch):
    sample, original, options = published
    workspace = shutil.copytree(original, tmp_path / "workspace", symlinks=True)
    inject(monkeypatch, lambda objects: b"_Z4onceILi1EEii" not in objects[0])
    before, report = published_size(workspace), in_process(sample, workspace, **options)
    assert (report.outcome, report.published) == ("withdrawn", True)
    assert before < report.optimized_bytes < report.baseline_bytes
    assert "was made to fail" in report.verdict()
