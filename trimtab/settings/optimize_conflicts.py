"""The options of `optimize` that do not go together. A user is told of the first conflict that applies."""

from collections.abc import Iterator

from trimtab.settings.choices import WITH_A_SOURCE_TOO, Agent, Group, Objective, Problem
from trimtab.settings.conflicts import Clause, Conflict, absent, given, includes, one_of
from trimtab.settings.fields import NOTHING_TO_CHECK

NOT_WITH_BUILD = {"source": "SOURCE", "link": "--link", "objects": "--objects"}
_ONLY_WITH_BUILD = {
    "program": "--program",
    "deny": "--deny",
    "max_stack_growth": "--max-stack-growth",
    "try_flags": "--try",
    "benchmark": "--benchmark",
}


def _of_commands() -> Iterator[Conflict]:
    yield Conflict(NOTHING_TO_CHECK, given("check"), absent("link"), absent("build"))
    yield Conflict(
        "Bad --max-slowdown: it needs --benchmark, a command to time", given("max_slowdown"), absent("benchmark")
    )
    yield Conflict(
        "--allow slowdown lifts the limit that --benchmark sets. Leave one of them out",
        includes("allow", Group.SLOWDOWN),
        given("benchmark"),
    )
    for option, typed in NOT_WITH_BUILD.items():
        message = f"--build sees every compile and link for itself, so it takes no {typed}"
        yield Conflict(message, given(option), given("build"))
    yield Conflict(
        "Give --build, a command that rebuilds your programs through trimtab-cc, or a SOURCE",
        absent("build"),
        absent("source"),
    )
    for option, typed in _ONLY_WITH_BUILD.items():
        yield Conflict(f"Bad {typed}: it needs --build", given(option), absent("build"))


def _of_groups() -> Iterator[Conflict]:
    for group in sorted(Group):
        if group not in WITH_A_SOURCE_TOO:
            yield Conflict(f"Bad --allow {group}: it needs --build", includes("allow", group), absent("build"))
        yield Conflict(f"--allow and --deny both name {group}", includes("allow", group), includes("deny", group))


def _problem_without(*wanted: Problem) -> Clause:
    return one_of("problem", *(problem for problem in Problem if not set(wanted) & set(problem.in_turn)))


def _of_problems() -> Iterator[Conflict]:
    dqn, score, encoder = one_of("agent", Agent.DQN), one_of("objective", Objective.SCORE), one_of("encoder", True)
    only_inlining_by_default = absent("problem"), absent("build")
    yield Conflict(
        "Bad --agent: dqn needs a choice of actions, and a priority is a number. Use ppo or bc",
        dqn,
        one_of("problem", Problem.PRIORITY),
    )
    for problem in (Problem.FLAGS, Problem.PASSES):
        named = one_of("problem", problem)
        yield Conflict(f"Bad --agent: nothing is trained with --problem {problem}. Leave it out", dqn, named)
        denied = includes("deny", Group.CODE_GENERATION)
        yield Conflict(f"Bad --problem: --deny code-generation turns {problem} off", named, denied)
    yield Conflict(
        "Bad --agent: es evolves only the inlining policy. Use ppo, dqn or bc",
        one_of("agent", Agent.ES),
        _problem_without(Problem.INLINING),
    )
    no_score = "Bad --objective: only register allocation has a score. Add --problem allocation"
    yield Conflict(no_score, score, _problem_without(Problem.PRIORITY, Problem.EVICTION))
    yield Conflict(no_score, score, *only_inlining_by_default)
    yield Conflict(
        "Bad --objective: a run with --build publishes only what is smaller. Give score a SOURCE", score, given("build")
    )
    no_reader = "Bad --encoder: only the eviction policy reads encodings. Add --problem eviction"
    yield Conflict(no_reader, encoder, _problem_without(Problem.EVICTION))
    yield Conflict(no_reader, encoder, *only_inlining_by_default)


CONFLICTS = (*_of_commands(), *_of_groups(), *_of_problems())
