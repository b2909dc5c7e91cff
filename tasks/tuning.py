"""The stages of a flag search as Prefect tasks."""

from collections.abc import Sequence

from tasks import reporting
from tasks.stages import stage
from trimtab.flags import benchmarks
from trimtab.flags.space import Flags
from trimtab.results.report import FlagsReport
from trimtab.settings import FlagSettings
from trimtab.stages.evaluate import Evaluation
from trimtab.stages.run import Run
from trimtab.stages.tuning import ship, summary
from trimtab.stages.tuning.search import Tuning


def _read_options(run: Run, settings: FlagSettings, earlier: Sequence[Flags]) -> Tuning:
    return Tuning(run, settings, earlier)


def _search_round(tuning: Tuning) -> None:
    tuning.search_round()


def _report(tuning: Tuning, evaluation: Evaluation, published: bool) -> FlagsReport:
    found = summary.report(tuning, evaluation, published)
    reporting.show(tuning.run, found)
    return found


list_benchmarks = stage("list benchmarks", benchmarks.list_benchmarks)
read_options = stage("read options", _read_options)
search_round = stage("search flags", _search_round, "flag round {tuning.run.next_round}")
reduce_winner = stage("reduce winner", ship.reduce_winner)
link_and_check = stage("evaluate flags", ship.link_and_check)
publish = stage("publish flags", ship.publish_flags, "publish")
report = stage("report flags", _report, "report")
