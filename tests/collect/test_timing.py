"""The statistics of timing, on made-up runs, and the profile of a real one."""

import random
import subprocess
from collections import Counter

import pytest
from command_line import ran
from scenarios import CASES

from trimtab.collect.pace import keeping_pace
from trimtab.collect.sampler import by_function, sampling
from trimtab.collect.slowdown import Run, Slowdown, noise_of, weight_of_the_pace
from trimtab.collect.stopwatch import TO_PUBLISH
from trimtab.searches.speed.search import SpeedSearch


def runs_of(cost, chance, count):
    """On a machine whose pace changes by half, and where one run in ten is disturbed besides."""
    paces = (1 + chance.random() / 2 for _ in range(count))
    return [Run(cost * pace * chance.gauss(1, 0.02) * (1 + (chance.random() < 0.1)), pace) for pace in paces]


def passes(slowdown, seed):
    chance = random.Random(seed)
    weight = weight_of_the_pace(plain := runs_of(1, chance, 40))
    ratios = [
        ours.ratio_to(theirs, weight) for ours, theirs in zip(runs_of(1 + slowdown, chance, 40), plain, strict=True)
    ]
    verdicts = (Slowdown.of(ratios[:count], TO_PUBLISH.confidence) for count in range(TO_PUBLISH.least_pairs, 41, 2))
    return next((found.is_within(0.05) for found in verdicts if found.is_clear_about(0.05)), False)


def test_what_is_two_points_over_the_limit_hardly_ever_passes_and_what_is_well_within_does():
    assert sum(passes(0.07, seed) for seed in range(200)) <= 1
    assert sum(passes(0.0, seed) for seed in range(200)) >= 180


def test_the_pace_takes_the_machines_part_out_of_the_noise():
    runs = runs_of(1, random.Random(0), 200)
    assert 2 * noise_of(runs) < noise_of([Run(run.cost) for run in runs])
    assert noise_of([Run(5)] * 12) == 0 < noise_of([*[Run(5)] * 11, Run(6)])


@pytest.mark.parametrize("link", ["-pie", "-static"])
def test_a_profile_finds_the_loop(tmp_path, link):
    program = tmp_path / "program"
    ran("gcc", "-O2", link, CASES / "hot" / "main.c", CASES / "hot" / "kernel.c", "-o", program)
    with sampling([program]) as samples, keeping_pace() as pace:
        subprocess.run(["sh", "-c", f"'{program}' 60000000; true"], check=True)
    assert [name for name, _ in by_function(samples, {program: program.read_bytes()}).most_common(1)] == ["churn"]
    assert pace.seconds


def test_with_no_profile_the_search_finds_the_functions_that_matter_by_halving():
    class Experiments:
        count = 0

        def is_within_the_limit(self, fast):
            self.count += 1
            return {"f17", "f140"} <= fast

        def profile(self, fast):
            return Counter()

    search = SpeedSearch({f"f{number}": 100 for number in range(200)}, experiments := Experiments())
    search.find_a_start(frozenset(), lambda: True)
    search.prune(lambda: True)
    assert (search.fast, experiments.count < 40) == ({"f17", "f140"}, True)
