"""The encoder's stages as Prefect tasks. A dataset stage hands on a stream, which the training then draws from."""

from typing import Any, NamedTuple

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from tasks.stages import stage
from trimtab.results.pages import Section
from trimtab.results.report import EncoderReport
from trimtab.stages import encoding
from trimtab.stages.encoding import Traces
from trimtab.stages.run import Run


class Streams(NamedTuple):
    training: Any
    held_out: Any


def _each(run: Run, name: str, streams: Streams, *arguments: Any, **options: Any) -> Streams:
    function = getattr(encoding.learning(run, "live_ranges"), name)
    return Streams(*(function(stream, *arguments, **options) for stream in streams))


def _read(run: Run, traces: Traces) -> Streams:
    survey = traces.survey
    get_run_logger().info("%d pairs of decisions, with %d distinct opcodes", survey.pairs, len(survey.vocabulary.names))
    files = Streams(traces.training, traces.held_out)
    functions = _each(run, "read", files, survey.features, survey.vocabulary, run.settings.seed)
    return Streams(functions.training.repeat(), functions.held_out)


def _roll(run: Run, functions: Streams) -> Streams:
    return _each(run, "roll", functions)


def _split(run: Run, pairs: Streams) -> Streams:
    return _each(run, "split", pairs)


def _preprocess(run: Run, traces: Traces, pairs: Streams) -> Streams:
    return _each(run, "preprocess", pairs, traces.survey.features, traces.survey.edges)


def _shuffle(run: Run, pairs: Streams) -> Streams:
    return _each(run, "shuffle", pairs, run.settings.seed)


def _mlm(run: Run, traces: Traces, pairs: Streams) -> Streams:
    return _each(run, "mlm", pairs, len(traces.survey.vocabulary), seed=run.settings.seed)


def _train(run: Run, traces: Traces, pairs: Streams) -> Any:
    return encoding.train(run, traces, pairs.training)


def _evaluate(run: Run, traces: Traces, pretraining: Any, pairs: Streams) -> EncoderReport:
    report = encoding.evaluate(run, traces, pretraining, pairs.held_out)
    section = Section("encoder", "The encoder", [report.verdict()], report.HEADER, report.rows())
    create_markdown_artifact(section.markdown(), "trimtab-encoder", section.title)
    return report


build_plugin = stage("build plugin", encoding.require_plugin)
trace = stage("trace evictions", encoding.trace)
read = stage("read", _read)
roll = stage("roll", _roll)
split = stage("split", _split)
preprocess = stage("preprocess", _preprocess)
shuffle = stage("shuffle", _shuffle)
mlm = stage("MLM", _mlm)
train = stage("train encoder", _train)
evaluate = stage("evaluate encoder", _evaluate)
