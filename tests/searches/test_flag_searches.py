"""The five searches and the reduction, on a made-up cost. Each known fault of their design has a test here."""

import collections
import itertools
import math
import random
from types import SimpleNamespace

import pytest

from benchmarks.walks import walked
from trimtab.collect.flag_journal import FlagJournal, Outcome
from trimtab.collect.trial import Trial
from trimtab.runtime.advice import Advice
from trimtab.searches.flags import genetic, walks
from trimtab.searches.flags.auto import Prior, auto
from trimtab.searches.flags.candidate_search import CandidateSearch
from trimtab.searches.flags.reduce import reduce, worth
from trimtab.searches.flags.searches import SearchOptions
from trimtab.searches.flags.space import ABSENT, FlagSpace, Option, rank
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space
from trimtab.settings.choices import SearchName
from trimtab.settings.models import FlagSettings

SWITCHES = tuple(Option((f"-fs{n}", f"-fno-s{n}"), (0,)) for n in range(200))
SPACE = FlagSpace((Option(("-Os", "-Oz"), (0, 1)), *SWITCHES), ("-Os",))
WIDE = FlagSpace((Option(tuple(f"--param=p={n}" for n in range(2000)), ()),) * 40)
START, FAILED = SPACE.point(["-Os"]), Outcome(math.inf)
EFFECTS = {"-Os": -500, "-Oz": -520, "-fs3": -30, "-fs77": -20, "-fs150": -9, "-fs4": 80, "-fs90": 15}


def cost(flags):
    matter = [flag for flag in flags if flag in EFFECTS]
    return Outcome(2000 + sum(EFFECTS[flag] for flag in matter), (" ".join(matter),))


def measure(points):
    return [cost(SPACE.flags(point)) for point in points]


def answering(outcomes):
    """`outcomes` is given the flags of each proposal."""

    def measure(proposal):
        return [Trial(Advice(), outcome=one) for one in outcomes([advice.flags for advice in proposal.advice])]

    return measure


def tried(name, measure=measure, **changes):
    settings, found = FlagSettings(sources=["a.c"], workspace="w", search=name, **changes).pick(SearchOptions), []

    def outcomes(flags):
        points = list(map(SPACE.point, flags))
        found.extend(zip(points, measured := measure(points), strict=True))
        return measured

    search = CandidateSearch(Context(Space(), SimpleNamespace(width=1)), SPACE, settings, cost(["-Os"]), "", (), ())
    while search.has_ideas:
        drive(search.round(Trial(Advice()), math.inf), answering(outcomes))
    return found


def distance(one, other):
    return sum(a != b for a, b in zip(one, other, strict=True))


@pytest.mark.parametrize("name", SearchName)
def test_count_and_seed_are_honoured_even_seed_0(name):
    assert len(tried(name, candidates=37)) == 37
    assert (
        tried(name, seed=0, candidates=150)
        == tried(name, seed=0, candidates=150)
        != tried(name, seed=1, candidates=150)
    )


@pytest.mark.parametrize("name", [SearchName.ACTION_CLIMB, SearchName.GENETIC, SearchName.AUTO])
def test_os_is_a_starting_point(name):
    assert tried(name)[0][0] == START


def test_smaller_wins_and_then_the_smaller_sum():
    assert rank((5, 5), Outcome(9)) < rank((0, ABSENT), Outcome(10)) < rank((0, 0), Outcome(10)) < rank((), FAILED)


def test_bump_moves_a_little_either_way():
    chance, middle = random.Random(0), (100,) * 40
    moves = [[new - 100 for new in genetic.bump(5, 5, WIDE, middle, chance) if new != 100] for _ in range(100)]
    assert {len(own) for own in moves} == {5}
    assert set(itertools.chain(*moves)) == set(range(-5, 6)) - {0}


def test_randomising_reaches_every_value():
    chance = random.Random(0)
    assert {genetic.randomise(201, SPACE, START, chance)[1] for _ in range(50)} == {ABSENT, 0, 1}
    assert {point[0] for point, _ in tried(SearchName.RANDOM)} == {ABSENT, 0, 1}


def test_walk_goes_on_from_a_step_that_compiles_and_undoes_one_that_fails():
    for outcome, goes_far in ((Outcome(5000), True), (FAILED, False)):
        points = [point for point, _ in tried(SearchName.ACTION_WALK, lambda p, o=outcome: [o] * len(p), batch=1)]
        assert distance(points[0], START) <= 10
        assert (distance(points[-1], START) > 10) == goes_far


def test_actions_take_each_stride():
    chance = random.Random(0)
    moves = collections.Counter(abs(sum(walks.act(WIDE, (999,) * 40, 1, chance)) - 999 * 40) for _ in range(400))
    assert {move for move, _ in moves.most_common(4)} == {1, 10, 100, 1000}


def test_climb_never_builds_on_a_failure():
    def only_the_start_compiles(points):
        return [Outcome(1500) if point == START else FAILED for point in points]

    assert max(distance(point, START) for point, _ in tried(SearchName.ACTION_CLIMB, only_the_start_compiles)) <= 10
    assert min(outcome.size for _, outcome in tried(SearchName.ACTION_CLIMB, candidates=400)) < 1480


@pytest.mark.parametrize("population", [1, 2, 6])
def test_population_may_be_tiny(population):
    assert len(tried(SearchName.GENETIC, population=population)) == 100


def test_failed_child_replaces_nobody():
    members = [(START, Outcome(size)) for size in (1, 2, 3)]
    genetic.admit(members, (START, FAILED), random.Random(0))
    assert [outcome.size for _, outcome in members] == [1, 2, 3]
    genetic.admit(members, (START, Outcome(0)), random.Random(0))
    assert [outcome.size for _, outcome in members] == [1, 2, 0]


def test_genetic_search_breeds_with_the_defaults(monkeypatch):
    children, breed = [], genetic.breed
    monkeypatch.setattr(genetic, "breed", lambda *given: children.append(breed(*given)) or children[-1])
    assert sum(point in children for point, _ in tried(SearchName.GENETIC)) >= 70


def test_child_differs_from_its_parents():
    chance = random.Random(0)
    assert all(genetic.breed(SPACE, [(START, Outcome(1))], chance) != START for _ in range(50))


def test_auto_finds_the_few_flags_that_matter_and_sooner_with_priors():
    def until_best(priors):
        batches = walked(auto(SPACE, 4, priors, [], random.Random(0)), measure, 100)
        return [outcome.size for batch in batches for _, outcome in batch].index(2000 - 520 - 30 - 20 - 9)

    priors = dict.fromkeys(["-fs3", "-fs77", "-fs150", "-fs4"], Prior(0.01, 0.02))
    assert until_best(priors) < 10 < until_best({})


def test_winner_is_reduced_and_each_flag_gets_its_bytes():
    measure = answering(lambda flags: map(cost, flags))
    flags = drive(reduce(("-Oz", *(f"-fs{n}" for n in range(100)))), measure)
    assert drive(worth(flags), measure) == {"-Oz": 520, "-fs3": 30, "-fs77": 20}


def test_flag_that_was_needed_only_beside_a_dropped_one_goes_too():
    sizes = {("-fa", "-fb"): 10, ("-fa",): 12, ("-fb",): 9, (): 8}
    assert drive(reduce(("-fa", "-fb")), answering(lambda flags: [Outcome(sizes[own]) for own in flags])) == ()


def test_journal_survives_a_line_that_was_cut_short(tmp_path):
    FlagJournal(tmp_path / "journal").add(("-Os",), cost(["-Os"]), is_exact=True)
    with (tmp_path / "journal").open("a") as stream:
        stream.write('\n[["-Oz"], tr')
    FlagJournal(tmp_path / "journal").add(("-fx",), FAILED, is_exact=True)
    assert FlagJournal(tmp_path / "journal").exact == {("-Os",): cost(["-Os"]), ("-fx",): FAILED}
